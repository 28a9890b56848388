# 8-bit codes to float32 and back, by the one sequence of operations that the reference uses.

cdef inline vec unsigned_codes(const void* codes, Size count, int flip) noexcept nogil:
    return to_floats(load_bytes(codes, count) ^ flip)


cdef inline vec decode(const Encoding* encoding, const void* codes, Size count) noexcept nogil:
    return (unsigned_codes(codes, count, encoding.flip) + splat(encoding.low)) * splat(encoding.scale)


cdef inline vec rounded_steps(const Encoding* encoding, vec steps) noexcept nogil:
    """Plus ROUNDER, which leaves the nearest whole number, ties to even, in the low bits."""
    return clamp(steps, splat(encoding.low), splat(encoding.low + 255)) + splat(ROUNDER)


cdef inline void store_steps(const Encoding* encoding, void* codes, vec steps, Size count) noexcept nogil:
    store_bytes(codes, bits_of(rounded_steps(encoding, steps)) + encoding.zero_point, count)


cdef inline void requantize_column(
    const Epilogue* epilogue, const Tile* tile, Size column, int height, Size count, bint adds
) noexcept nogil:
    cdef Encoding own = epilogue.own
    cdef Encoding other = epilogue.residual.encoding
    cdef Encoding result = epilogue.output.encoding
    cdef Size channel = tile.channel + column
    cdef vec multiplier = load(<const float*>epilogue.multipliers + channel)
    cdef vec low = splat(epilogue.low), high = splat(epilogue.high)
    cdef const float* sums = tile.output + column
    cdef char* output = <char*>pixel_in(&epilogue.output, tile.context, tile.pixel, channel)
    cdef const char* residual = <const char*>pixel_in(&epilogue.residual, tile.context, tile.pixel, channel)
    cdef Size sums_row = tile.output_row, output_row = epilogue.output.row, residual_row = epilogue.residual.row
    cdef vec steps, real
    cdef int y
    for y in range(height):
        steps = to_floats(bits_of(load(sums + y * sums_row))) * multiplier
        if adds:
            real = (rounded_steps(&own, steps) - splat(ROUNDER)) * splat(own.scale)
            real += decode(&other, residual + y * residual_row, count)
            steps = clamp(real, low, high) * splat(result.reciprocal)
        store_steps(&result, output + y * output_row, steps, count)


cdef void requantize_tile(const Tile* tile, int height) noexcept nogil:
    """Turn the int32 sums that a tile has just stored into the output's codes."""
    cdef Size column = 0
    while column < tile.width:
        if tile.epilogue.adds:
            requantize_column(tile.epilogue, tile, column, height, tile.width - column, True)
        else:
            requantize_column(tile.epilogue, tile, column, height, tile.width - column, False)
        column += LANES
