"""When two answers count as the same."""

import numpy as np

from graphdsl.nodes import Array

TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-4}


def difference(actual: Array, expected: Array, tolerance: float | None = None, codes: int = 0) -> str | None:
    """How `actual` differs from `expected`, or None if they agree.

    Floats may be off by `tolerance` times the largest finite expected magnitude, with infinities and NaNs
    in the same places. Integers may be off by `codes`.
    """
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return f"got {actual.dtype}{list(actual.shape)}, expected {expected.dtype}{list(expected.shape)}"
    wrong = actual != expected
    if expected.dtype.kind == "f" or codes:
        allowed: float = codes
        if expected.dtype.kind == "f":
            largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
            allowed = largest * (TOLERANCES[expected.dtype.name] if tolerance is None else tolerance)
        with np.errstate(all="ignore"):
            close = np.abs(actual.astype(np.float64) - expected) <= allowed
        wrong = wrong & ~close & ~(np.isnan(actual) & np.isnan(expected))
    if not wrong.any():
        return None
    first = tuple(np.argwhere(wrong)[0].tolist())
    return (
        f"{np.count_nonzero(wrong)} of {expected.size} elements differ, "
        f"first at {list(first)}: got {actual[first]!s}, expected {expected[first]!s}"
    )
