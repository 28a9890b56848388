"""Takes the large weights out of a serialised model before it is parsed.

The parser would copy each weight into its message, and NumPy would copy it out again. Described as external
data within the model's own file, a weight is read once, straight into its array, and only if it is needed.
"""

from __future__ import annotations

from collections.abc import Sequence
from mmap import mmap

from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, TensorProto

_FIELDS_TO_WEIGHTS = (
    ModelProto.GRAPH_FIELD_NUMBER,
    GraphProto.INITIALIZER_FIELD_NUMBER,
    TensorProto.RAW_DATA_FIELD_NUMBER,
)
_SMALLEST_WEIGHT = 2**14  # below this, opening the file again costs more than the copies

# Protocol Buffers' wire types.
_VARINT, _SIZED = 0, 2
_FIXED_LENGTHS = {1: 8, 5: 4}


def without_weights(data: mmap) -> bytes:
    return _rewrite(data, 0, len(data), _FIELDS_TO_WEIGHTS)


def _rewrite(data: mmap, position: int, end: int, fields: Sequence[int]) -> bytes:
    """The message in this range, with a reference in place of each large value that `fields` lead to."""
    parts = []
    while position < end:
        tag, start, stop = _field(data, position, end)
        if tag != fields[0] << 3 | _SIZED or stop - start < _SMALLEST_WEIGHT:
            parts.append(data[position:stop])
        elif len(fields) > 1:
            inner = _rewrite(data, start, stop, fields[1:])
            parts += [_encode(tag), _encode(len(inner)), inner]
        else:
            reference = TensorProto(data_location=TensorProto.EXTERNAL)
            reference.external_data.add(key="offset", value=str(start))
            reference.external_data.add(key="length", value=str(stop - start))
            parts.append(reference.SerializeToString())
        position = stop
    return b"".join(parts)


def _field(data: mmap, position: int, end: int) -> tuple[int, int, int]:
    """The tag of the field at `position`, and where its value starts and stops."""
    tag, start = _decode(data, position)
    if tag & 7 == _VARINT:
        length = _decode(data, start)[1] - start
    elif tag & 7 == _SIZED:
        length, start = _decode(data, start)
    elif tag & 7 in _FIXED_LENGTHS:
        length = _FIXED_LENGTHS[tag & 7]
    else:
        raise DecodeError("unknown wire type")
    if not tag or start + length > end:
        raise DecodeError("a field has no number, or overruns its message")
    return tag, start, start + length


def _decode(data: mmap, position: int) -> tuple[int, int]:
    """The variable-length integer at `position`, and the position after it."""
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise DecodeError("an integer does not end")


def _encode(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _encode(value >> 7)
