include "simd/kernels.pxi"
