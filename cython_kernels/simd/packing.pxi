# Weights into the order in which tiles read them. This runs once, straight from Python, on checked sizes.

def pack_panel(size_t target, size_t source, Size filters, Size channels, Size taps, bint by_tap):
    """From (filters, channels, taps) to (taps, channels, padded filters), or else (channels, taps, padded filters)."""
    cdef Size length = channels * taps
    cdef Size width = ceil_div(filters, LANES) * LANES
    cdef vec square[LANES]
    cdef Size vector, step, first, k, channel, tap, row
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
                    row = tap * channels + channel if by_tap else k + i
                    store(<float*>target + row * width + first, square[i])
                    tap += 1
                    if tap == taps:
                        channel, tap = channel + 1, 0


def transform_panel(size_t target, size_t source, Size length, size_t matrix, int points):
    """From 3 x 3 runs of `length` floats to points x points runs, by column, through a (points, 3) matrix."""
    cdef const float* at = <const float*>matrix
    cdef vec taps[9]
    cdef vec rows[3]
    cdef Size vector, start
    cdef int i, y, x
    with nogil:
        for vector in range(length // LANES):
            start = vector * LANES
            for i in range(9):
                taps[i] = load(<const float*>source + i * length + start)
            for x in range(points):
                for i in range(3):
                    rows[i] = evaluate(taps + 3 * i, at + 3 * x)
                for y in range(points):
                    store(<float*>target + (x * points + y) * length + start, evaluate(rows, at + 3 * y))


cdef inline vec evaluate(const vec* coefficients, const float* powers) noexcept nogil:
    cdef vec total = coefficients[0] * splat(powers[0])
    return fma(coefficients[2], splat(powers[2]), fma(coefficients[1], splat(powers[1]), total))
