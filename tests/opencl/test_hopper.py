"""How Hopper's instructions are reached, and which products are offered them."""

from dataclasses import replace

import pytest

from graphdsl.backends.opencl import OpenCLBackend, hopper
from graphdsl.backends.opencl.costs import ranked_tiles
from graphdsl.backends.opencl.limits import Limits
from graphdsl.backends.opencl.tiles import Product, Tile
from graphdsl.backends.opencl.warpgroups import WarpgroupTile

H100 = Limits(units=132, group_size=1024, local_bytes=49120, buffer_bytes=2**34, ptx=True, hopper=True)
LARGE = Product(groups=1, pixels=6304, filters=768, channels=768, taps=1, tensor_cores=True, asynchronous=True)


def test_retargeting_uncovers_only_the_hidden_instructions():
    binary = b".target sm_90, texmode_independent\n// a comment\n\t//sm_90a wgmma.fence.sync.aligned;\n"
    assert (
        hopper.retarget(binary) == b".target sm_90a, texmode_independent\n// a comment\n\twgmma.fence.sync.aligned;\n"
    )


def test_the_tiles_in_older_tuner_files_are_still_offered():
    tiles = ranked_tiles(LARGE, H100)
    assert isinstance(tiles[0], WarpgroupTile)
    assert [tile for tile in tiles if isinstance(tile, Tile)] == ranked_tiles(LARGE, replace(H100, hopper=False))


@pytest.mark.parametrize(
    ("product", "limits"),
    [
        (replace(LARGE, tensor_cores=False), H100),
        (replace(LARGE, asynchronous=False), H100),
        (LARGE, replace(H100, style="registers")),
    ],
    ids=["float32", "gathered", "registers"],
)
def test_where_warpgroups_are_not_offered(product, limits):
    assert {type(tile) for tile in ranked_tiles(product, limits)} == {Tile}


def test_the_probe_fails_if_the_instructions_stay_hidden(monkeypatch, tmp_path):
    from graphdsl.backends.opencl.device import Device

    backend = OpenCLBackend("opencl")
    if not any(name in backend.device.name for name in ("H100", "H200")):
        pytest.skip("the device is no Hopper")
    assert backend.limits.hopper
    monkeypatch.setenv("GRAPHDSL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(hopper, "retarget", lambda binary: binary)
    assert not Device(backend.queue).limits.hopper
