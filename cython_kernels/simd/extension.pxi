# The narrow tile, which is all that an extension of an instruction set rebuilds.

from libc.math cimport INFINITY

from graphdsl.cython_kernels.arguments cimport *

include "vector.pxi"
include "tile.pxi"


cdef void multiply_narrow_tiles(Tile* tile, Size count, int height, int vectors) noexcept nogil:
    multiply_tiles_of(tile, count, height, vectors, NARROW)


cdef void narrow_factors(void* target, const void* source, Size count, int flip, int shift) noexcept nogil:
    """Floats are rounded, and codes become (code ^ flip) - shift. The last word is filled up."""
    cdef Size words = ceil_div(count * FACTOR_BYTES, 4)
    cdef Size vector, at, left
    cdef ivec factors
    for vector in range(ceil_div(count, LANES)):
        at = vector * LANES
        if FACTORS_ARE_FLOATS:
            factors = to_halves(load_first(<const float*>source + at, count - at, zero()))
        else:
            factors = (load_bytes(<const char*>source + at, count - at) ^ flip) - shift
        left = words * (4 // FACTOR_BYTES) - at
        if FACTOR_BYTES == 1:
            store_bytes(<char*>target + at, factors, left)
        else:
            store_halves(<char*>target + 2 * at, factors, left)


factor_type = FACTOR_TYPE.decode("ascii")
narrow = {"multiply": <size_t>multiply_narrow_tiles, "convert": <size_t>narrow_factors}
