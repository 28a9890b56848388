"""Lets kernels use what only Hopper has: products by four warps at a time, and 224 KB of local memory.

NVIDIA's OpenCL compiler cannot be asked for that target, `sm_90a`. But its binaries are PTX text, and the driver
accepts the target there. So hopper.cl writes these instructions as comments, which `retarget` then uncovers.
"""

import re

LOCAL_BYTES = 224 * 1024

HIDDEN = "//sm_90a "


def retarget(binary: bytes) -> bytes:
    """The binary with its hidden instructions in force."""
    return re.sub(rb"\.target sm_90\b", b".target sm_90a", binary).replace(HIDDEN.encode(), b"")


def sum_operands(count: int) -> dict[str, object]:
    """An instruction has to list each of its sums, which the preprocessor cannot do."""
    return {
        "SUM_REGISTERS": '"{' + ", ".join(f"%{index}" for index in range(count)) + f'}}, %{count}, %{count + 1}"',
        "SUM_OPERANDS(sums)": ", ".join(f'"+f"(sums[{index}])' for index in range(count)),
        "PRODUCT_SHAPE": f'"m64n{2 * count}k16"',
    }
