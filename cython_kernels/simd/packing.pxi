# Weights into the order in which tiles read them. This runs once, straight from Python, on checked sizes.

def pack_panel(size_t target, size_t source, Size filters, Size channels, Size taps):
    """From (filters, channels, taps) to (taps, channels, padded filters)."""
    cdef Size length = channels * taps
    cdef Size width = ceil_div(filters, LANES) * LANES
    cdef vec square[LANES]
    cdef Size vector, step, first, k, channel, tap
    cdef int i
    with nogil:
        for step in range(ceil_div(length, LANES)):
            for vector in range(width // LANES):
                first, k = vector * LANES, step * LANES
                for i in range(LANES):
                    square[i] = zero()
                    if first + i < filters:
                        square[i] = load_first(<const float*>source + (first + i) * length + k, length - k, zero())
                transpose_square(square)
                channel, tap = k // taps, k % taps
                for i in range(min(<Size>LANES, length - k)):
                    store(<float*>target + (tap * channels + channel) * width + first, square[i])
                    tap += 1
                    if tap == taps:
                        channel, tap = channel + 1, 0


def transform_panel(size_t target, size_t source, Size length, size_t down, int height, size_t across, int width):
    """From 3 x 3 runs of `length` floats to height x width runs, by column, through matrices of three columns."""
    cdef vec taps[9]
    cdef vec rows[3]
    cdef vec value
    cdef Size vector, start
    cdef int i, y, x
    with nogil:
        for vector in range(length // LANES):
            start = vector * LANES
            for i in range(9):
                taps[i] = load(<const float*>source + i * length + start)
            for x in range(width):
                for i in range(3):
                    rows[i] = evaluate(taps + 3 * i, <const float*>across + 3 * x)
                for y in range(height):
                    value = evaluate(rows, <const float*>down + 3 * y)
                    store(<float*>target + (x * height + y) * length + start, value)


cdef inline vec evaluate(const vec* coefficients, const float* powers) noexcept nogil:
    cdef vec total = coefficients[0] * splat(powers[0])
    return fma(coefficients[2], splat(powers[2]), fma(coefficients[1], splat(powers[1]), total))
