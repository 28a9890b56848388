"""Resize, and Upsample before it."""

from __future__ import annotations

from collections.abc import Sequence

from graphdsl.nodes import Resize, Tensor

from .table import Builder, converts, listed, require


@converts("Upsample")
def upsample(build: Builder, x: Tensor, scales: Tensor | Sequence[float] | None, *, mode: str = "nearest") -> Tensor:
    factors = listed(scales, "scales")
    require(mode != "nearest" or min(factors) >= 1, "shrinking to the nearest pixel before opset 11")
    mode = "linear" if mode == "bilinear" else mode
    return build.add_on_codes(Resize(mode=mode, scales=factors, coordinates="asymmetric", rounding="floor"), x)


@converts("Resize")
def resize(
    build: Builder,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    axes: Sequence[int] | None = None,
    antialias: int = 0,
    keep_aspect_ratio_policy: str = "stretch",
    # These three matter only in modes that are refused.
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
) -> Tensor:
    if build.opset < 11:
        return upsample(build, x, scales=roi, mode=mode)  # there was no roi yet, so the scales came second
    require(mode != "cubic", "mode cubic")
    require(not antialias, "antialias")
    require(coordinate_transformation_mode != "tf_crop_and_resize", "tf_crop_and_resize")
    require(keep_aspect_ratio_policy == "stretch", "keep_aspect_ratio_policy")
    node = Resize(
        listed(sizes, "sizes") or None,
        mode,
        scales=listed(scales, "scales") or None,
        axes=axes or range(x.info.rank),
        coordinates=coordinate_transformation_mode,
        rounding=nearest_mode,
    )
    return build.add_on_codes(node, x)
