"""Asks the processor itself what it can run. Merely importing a module that it cannot run would kill Python."""

cdef extern from "processor.h":
    bint HAS_AVX2, HAS_AVX512, HAS_AVX512_VNNI, HAS_AVX512_BF16, HAS_NEON, HAS_NEON_DOT, HAS_NEON_FP16, HAS_NEON_BF16


def modules():
    """The names of the kernel modules that this processor can run. Each family's best come first."""
    supported = {
        "avx512_bf16": HAS_AVX512_BF16,
        "avx512_vnni": HAS_AVX512_VNNI,
        "avx512": HAS_AVX512,
        "avx2": HAS_AVX2,
        "neon_bf16": HAS_NEON_BF16,
        "neon_fp16": HAS_NEON_FP16,
        "neon_dot": HAS_NEON_DOT,
        "neon": HAS_NEON,
        "generic": True,
    }
    return [name for name in supported if supported[name]]


def instruction_sets():
    """The modules that hold every kernel, rather than an extension's tile."""
    return [name for name in modules() if "_" not in name]
