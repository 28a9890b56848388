"""Writes QDQ files of the benchmark's models with ONNX Runtime's static quantiser, for `compare --precision int8`."""

import argparse
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from .engines import QDQ_SUFFIX, Images
from .models import add_model_options, chosen_models

METHODS = {
    "MinMax": ("MinMax", {}),
    "Entropy": ("Entropy", {}),
    **{f"Percentile {share}": ("Percentile", {"CalibPercentile": share}) for share in (99.999, 99.99)},
}


class _Reader:
    def __init__(self, name: str, samples: Iterable[Images]) -> None:
        self._feeds = ({name: sample} for sample in samples)

    def get_next(self) -> dict[str, Images] | None:
        return next(self._feeds, None)


def write_qdq(source: Path, target: Path, samples: Iterable[Images], method: str = "MinMax") -> None:
    """uint8 activations and symmetric per-channel int8 weights, which are what VNNI multiplies."""
    kind, options = METHODS[method]
    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder, "prepared.onnx")
        quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared,
            target,
            _Reader(onnx.load(prepared).graph.input[0].name, samples),
            quantization.QuantFormat.QDQ,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            calibrate_method=quantization.CalibrationMethod[kind],
            extra_options=options,
        )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quantize", description=__doc__)
    add_model_options(parser, default=["examples"])
    for model in chosen_models(parser.parse_args(arguments)):
        samples = np.random.default_rng(1).standard_normal((4, *model.input_shape), np.float32)
        write_qdq(model.file(".onnx"), model.file(QDQ_SUFFIX), samples)
        print(model.file(QDQ_SUFFIX))


if __name__ == "__main__":
    main()
