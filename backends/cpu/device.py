"""The processor, as functions see it."""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType

from graphdsl.cython_kernels.features import modules

from .cores import usable_cores
from .memory import Slabs
from .narrow_tiles import NarrowTile
from .outputs import Outputs

# Measured on two Zen 5 cores. Even small launches are shared, as their input lies in several cores' caches.
_SMALLEST_SHARED_CYCLES = 3_000
_CYCLES_PER_TASK = 150_000
_MOST_TASKS_PER_THREAD = 16


def narrow_tiles(target: str) -> list[NarrowTile]:
    """Those of the target's extension, of the extensions that it implies, and last of its instruction set."""
    family = [name for name in modules() if name.partition("_")[0] == target.partition("_")[0]]
    return [NarrowTile.of(name) for name in family[family.index(target) :]]


class Device:
    """One instruction set's kernels and tile sizes, a number of threads, and one network's memory."""

    def __init__(self, target: str, threads: int | None, precision: str) -> None:
        self.instruction_set = target.partition("_")[0]
        module = import_module(f"graphdsl.cython_kernels.{self.instruction_set}")
        tiles = narrow_tiles(target)
        self.half_tile = next((tile for tile in tiles if tile.factor_type == precision), None)
        self.integer_tile = next(tile for tile in tiles if "int" in tile.factor_type)
        self.wide_integer_tile = tiles[-1]
        self.kernels: dict[str, int] = module.kernels
        self.pack_panel: Callable[..., None] = module.pack_panel
        self.transform_panel: Callable[..., None] = module.transform_panel
        self.lanes: int = module.lanes
        self.tile_heights: dict[int, int] = module.tile_heights
        self.patch: tuple[int, int] = module.patch
        self.cores = usable_cores()
        self.threads = threads or self.cores
        self.weights = Slabs()
        self.outputs = Outputs()

    def family(self, name: str) -> ModuleType:
        """The kernels of cython_kernels/families/`name`.pxi, as built for this instruction set."""
        return import_module(f"graphdsl.cython_kernels.{name}_{self.instruction_set}")

    def tasks(self, cycles: float, units: int = 1 << 30, grain: int = 1) -> int:
        """Into how many tasks to cut this much work: several for each thread, so that a fast one can take over."""
        threads = min(self.threads, units, int(2 * cycles / _SMALLEST_SHARED_CYCLES))
        if threads < 2:
            return 1
        each = max(1, min(_MOST_TASKS_PER_THREAD, units // threads // grain, int(cycles / threads / _CYCLES_PER_TASK)))
        return threads * each
