"""Asks the processor itself what it can run. Merely importing a module that it cannot run would kill Python."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    #define HAS_AVX512 (HAS_AVX2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") \\
                        && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
    #else
    #define HAS_AVX2 0
    #define HAS_AVX512 0
    #endif
    #if defined(__aarch64__)
    #define HAS_NEON 1
    #else
    #define HAS_NEON 0
    #endif
    """
    bint HAS_AVX2, HAS_AVX512, HAS_NEON


def instruction_sets():
    """The names of the kernel modules that this processor can run, the fastest first."""
    supported = {"avx512": HAS_AVX512, "avx2": HAS_AVX2, "neon": HAS_NEON, "generic": True}
    return [name for name in supported if supported[name]]
