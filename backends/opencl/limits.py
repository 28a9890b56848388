"""What functions know about the device that they will run on."""

from dataclasses import dataclass

STYLES = (None, "local", "registers")


@dataclass(frozen=True)
class Limits:
    """A device's resources, and the options of `finalize` that shape kernels."""

    units: int
    group_size: int
    local_bytes: int
    buffer_bytes: int
    ptx: bool = False
    """Whether kernels may use NVIDIA's tensor cores and asynchronous copies."""
    hopper: bool = False
    """Whether they may also use what hopper.cl has."""
    dot_product: str | None = None
    """The device's dot product of bytes, as dot.cl names it."""
    denormals: bool = False
    exact_division: bool = False
    """Whether float32 division can be made to round correctly."""
    doubles: bool = False
    style: str | None = None
    """Whether convolutions must use local memory ("local"), must not ("registers"), or may choose."""
    half: bool = False
    """Whether float32 weights are stored as float16."""

    def group_sizes(self, *wanted: int) -> list[int]:
        """Those of the `wanted` powers of two that fit, or else the largest that does."""
        return [size for size in wanted if size <= self.group_size] or [1 << self.group_size.bit_length() - 1]
