include "simd/extension.pxi"
