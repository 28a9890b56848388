"""Where weights come from."""

import json
import warnings

import numpy as np
import pytest
from safetensors.numpy import save_file
from support import floats

from graphdsl import *

WEIGHTS = {"head.weight": floats([1, 2, 3, 4], (2, 2)), "head.bias": floats([10, 20])}


def head(weights, layer=None):
    return Stream(weights=weights) << InputLayer((2,)) << (layer or FullyConnectedLayer(2, name="head"))


def answer(stream):
    return stream.finalize()(floats([1, 1])).tolist()


def save_bfloat16(weights, path):
    header, data = {}, b""
    for key, array in weights.items():
        halves = (array.view(np.uint32) >> 16).astype("<u2").tobytes()
        header[key] = {"dtype": "BF16", "shape": array.shape, "data_offsets": [len(data), len(data) + len(halves)]}
        data += halves
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def save_folder(weights, path):
    path.mkdir()
    for key, array in weights.items():
        np.save(path / f"{key}.npy", np.asfortranarray(array.astype(">f8")))
    (path / "._head.bias.npy").write_bytes(b"what macOS leaves beside a file")


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("w.safetensors", save_file),
        ("half.safetensors", lambda weights, path: save_file({k: v.astype("f2") for k, v in weights.items()}, path)),
        ("brain.safetensors", save_bfloat16),
        ("w.npz", lambda weights, path: np.savez_compressed(path, **weights)),
        ("a folder", save_folder),
    ],
)
def test_files(tmp_path, name, save):
    save(WEIGHTS, tmp_path / name)
    assert answer(head(tmp_path / name)) == answer(head(str(tmp_path / name))) == [13, 27]


@pytest.mark.parametrize("name", ["w.safetensors", "w.npz", "w.pt"])
@pytest.mark.parametrize("contents", [None, b"", b"version https://git-lfs.github.com/spec/v1\n"])
def test_unreadable_files(tmp_path, name, contents):
    if contents is not None:
        (tmp_path / name).write_bytes(contents)
    with pytest.raises(WeightError, match=f"cannot read weights from .*{name}"):
        Stream(weights=tmp_path / name)


def test_pickled_objects_are_never_loaded(tmp_path):
    np.savez(tmp_path / "w.npz", w=np.array([{}], object))
    with pytest.raises(WeightError, match="allow_pickle"):
        Stream(weights=tmp_path / "w.npz")


def test_arrays_and_keys_on_the_layer():
    assert answer(head(None, FullyConnectedLayer(2, weights=WEIGHTS["head.weight"].T))) == [4, 6]
    assert answer(head(WEIGHTS, FullyConnectedLayer(2, weights="head.weight", bias="head.bias"))) == [13, 27]
    assert answer(head({"c": [5, 6]}, EltwiseLayer(IdentityLayer(), ConstantLayer(name="c", dtype="f4"), "add"))) == [
        6,
        7,
    ]


def test_later_changes_to_the_arrays_change_nothing():
    weights = {key: array.copy() for key, array in WEIGHTS.items()}
    stream = head(weights)
    weights["head.weight"][:] = 0
    assert answer(stream) == [13, 27]


def test_layers_with_one_name_share_packed_weights():
    network = (head(WEIGHTS) << FullyConnectedLayer(2, name="head")).finalize()
    assert network(floats([1, 1])).tolist() == [77, 167]
    first, second = (launch.fields["panels"] for launch in network.backend.compile(network.graph).launches)
    assert first["weights"] == second["weights"]


def test_missing_and_misshapen_weights_show_the_nearest_names():
    with pytest.raises(WeightError, match=r"no weight is called 'haed.weight'; the nearest names are 'head.weight'"):
        head(WEIGHTS, FullyConnectedLayer(2, name="haed"))
    with pytest.raises(WeightError, match=r"must have shape \(3, 2\), got \(2, 2\); the nearest names"):
        head(WEIGHTS, FullyConnectedLayer(3, name="head"))


def test_unread_keys_give_one_warning():
    extra = {"a": [1], "b": [2], "bn.num_batches_tracked": 0}
    with warnings.catch_warnings(record=True, action="always") as caught:
        head(WEIGHTS | extra).finalize()
    assert [str(warning.message) for warning in caught] == ["no layer of 'stream' reads 2 of its weights: 'a', 'b'"]


def test_random_weights_depend_on_the_seed_alone():
    assert answer(head(RandomWeights(1))) == answer(head(RandomWeights(1))) != answer(head(RandomWeights(2)))
