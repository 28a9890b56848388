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


cdef inline void requantize_rows(const Tile* tile, int height, Size width, bint adds) noexcept nogil:
    cdef const Epilogue* epilogue = tile.epilogue
    cdef Encoding own = epilogue.own
    cdef Encoding other = epilogue.residual.encoding
    cdef Encoding result = epilogue.output.encoding
    cdef bint clamps = epilogue.clamps
    cdef vec low = splat(epilogue.low), high = splat(epilogue.high)
    cdef const float* multipliers = <const float*>epilogue.multipliers + tile.channel
    cdef const float* sums = tile.output
    cdef char* output = <char*>pixel_in(&epilogue.output, tile.context, tile.pixel, tile.channel)
    cdef const char* residual = <const char*>pixel_in(&epilogue.residual, tile.context, tile.pixel, tile.channel)
    cdef Size sums_row = tile.output_row, output_row = epilogue.output.row, residual_row = epilogue.residual.row
    cdef vec steps, real
    cdef Size vector, x
    cdef int _row
    for _row in range(height):
        for vector in range(ceil_div(width, LANES)):
            x = vector * LANES
            steps = to_floats(bits_of(load(sums + x))) * load(multipliers + x)
            if adds:
                real = (rounded_steps(&own, steps) - splat(ROUNDER)) * splat(own.scale)
                real += decode(&other, residual + x, width - x)
                steps = (clamp(real, low, high) if clamps else real) * splat(result.reciprocal)
            store_steps(&result, output + x, steps, width - x)
        sums += sums_row
        output += output_row
        residual += residual_row


cdef inline void requantize_with_width(const Tile* tile, int height, Size width) noexcept nogil:
    if tile.epilogue.adds:
        requantize_rows(tile, height, width, True)
    else:
        requantize_rows(tile, height, width, False)


cdef void requantize_tile(const Tile* tile, int height) noexcept nogil:
    """Turn the int32 sums that a tile has just stored into the output's codes. Full tiles need no masks."""
    if tile.width == TILE_VECTORS * LANES:
        requantize_with_width(tile, height, TILE_VECTORS * LANES)
    elif tile.width == (TILE_VECTORS - 1) * LANES:
        requantize_with_width(tile, height, (TILE_VECTORS - 1) * LANES)
    else:
        requantize_with_width(tile, height, tile.width)
