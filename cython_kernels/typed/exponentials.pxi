# Exponentials and the logarithm of doubles, to a few units in the last place. Unlike the C library's, they vectorise.

cdef extern from *:
    const double WHOLE_DOUBLES "0x1.8p52"  # a whole number that is added to it lands in its low bits
    const double LN2_HIGH "0x1.62e42feep-1"  # short enough that its product with an exponent is exact
    const double LN2_LOW "0x1.a39ef35793c76p-33"

# exp(x) = 2 ** exponent * (1 + excess)
cdef struct Power:
    double exponent
    double excess

cdef union DoubleBits:
    double value
    uint64_t bits


cdef inline double from_double_bits(uint64_t bits) noexcept nogil:
    cdef DoubleBits both
    both.bits = bits
    return both.value


cdef inline uint64_t double_bits(double value) noexcept nogil:
    cdef DoubleBits both
    both.value = value
    return both.bits


cdef inline double two_to_the(double whole) noexcept nogil:
    return from_double_bits(double_bits(whole + (WHOLE_DOUBLES + 1023)) << 52)


cdef inline double cubic(double x, double c0, double c1, double c2, double c3) noexcept nogil:
    return (c0 + c1 * x) + x * x * (c2 + c3 * x)


cdef inline Power as_power(double x) noexcept nogil:
    """The excess is Taylor's series, up to the 13th power."""
    cdef double exponent = nearest_whole(x * math.M_LOG2E)
    cdef double r = x - exponent * LN2_HIGH - exponent * LN2_LOW
    cdef double fourth = (r * r) * (r * r)
    cdef double series = cubic(r, 1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800.0)
    series = cubic(r, 1.0 / 720, 1.0 / 5040, 1.0 / 40320, 1.0 / 362880) + fourth * series
    series = cubic(r, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120) + fourth * series
    return Power(exponent, r + r * r * series)


cdef inline double within(double x, double low, double high) noexcept nogil:
    return low if x < low else high if x > high else x


cdef inline double exp(double x) noexcept nogil:
    """It scales in two halves, so that neither factor leaves the range of normal numbers."""
    cdef Power power = as_power(within(x, -746, 710))
    cdef double half = nearest_whole(power.exponent / 2)
    return (1 + power.excess) * two_to_the(half) * two_to_the(power.exponent - half)


cdef inline double expm1_of_negative(double x) noexcept nogil:
    cdef Power power = as_power(within(x, -50, 0))
    cdef double scale = two_to_the(power.exponent)
    return scale * power.excess + (scale - 1)


cdef inline double tanh(double x) noexcept nogil:
    cdef double below = expm1_of_negative(-2 * math.fabs(x))
    return math.copysign(below / (below + 2), x)


cdef inline double log(double x) noexcept nogil:
    """For a mantissa m between the roots of 1/2 and 2, it is the series of 2 atanh((m - 1) / (m + 1))."""
    cdef bint is_tiny = x < 1e-300
    cdef uint64_t bits = double_bits(x * two_to_the(64) if is_tiny else x)
    cdef uint64_t biased = (bits + (double_bits(1) - double_bits(math.M_SQRT1_2))) >> 52
    cdef double mantissa = from_double_bits(bits - ((biased - 1023) << 52))
    cdef double exponent = from_double_bits(double_bits(WHOLE_DOUBLES) + biased) - (WHOLE_DOUBLES + 1023)
    cdef double s = (mantissa - 1) / (mantissa + 1)
    cdef double z = s * s
    cdef double fourth = (z * z) * (z * z)
    cdef double series = cubic(z, 2.0 / 11, 2.0 / 13, 2.0 / 15, 2.0 / 17) + fourth * (2.0 / 19 + 2.0 / 21 * z)
    series = cubic(z, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9) + fourth * series
    exponent -= 64.0 if is_tiny else 0.0
    series = exponent * LN2_HIGH + (2 * s + (s * z * series + exponent * LN2_LOW))
    series = series if x < math.INFINITY else x
    return math.NAN if x < 0 else -math.INFINITY if x == 0 else series


cdef inline double expm1(double x) noexcept nogil:
    cdef double below = expm1_of_negative(-math.fabs(x)), above = -below * exp(x)
    return math.copysign(above if x > 0 else below, x)


cdef inline double log1p(double x) noexcept nogil:
    """The second term gives back what the sum has rounded off."""
    cdef double total = 1 + x, lost = (x - (total - 1)) / total
    return math.copysign(log(total) + (lost if lost == lost else 0), x)


cdef inline double half_exp(double x) noexcept nogil:
    """It overflows later than exp(x) does."""
    cdef double root = exp(x / 2)
    return root / 2 * root


cdef bint on_exponentials(Operation operation, double* y, const double* a, const double* b, Size count) noexcept nogil:
    """Returns whether this is one of them."""
    cdef double part
    cdef Size i
    if operation == Operation.EXP:
        for i in range(count):
            y[i] = exp(a[i])
    elif operation == Operation.SIGMOID:
        for i in range(count):
            y[i] = 1 / (1 + exp(-a[i]))
    elif operation == Operation.SILU:
        for i in range(count):
            y[i] = a[i] / (1 + exp(-a[i]))
    elif operation == Operation.TANH:
        for i in range(count):
            y[i] = tanh(a[i])
    elif operation == Operation.ELU:
        for i in range(count):
            part = b[i] * expm1_of_negative(a[i])
            y[i] = a[i] if a[i] > 0 else part
    elif operation == Operation.LOG:
        for i in range(count):
            y[i] = log(a[i])
    elif operation == Operation.EXPM1:
        for i in range(count):
            y[i] = expm1(a[i])
    elif operation == Operation.LOG1P:
        for i in range(count):
            y[i] = log1p(a[i])
    elif operation == Operation.SOFTPLUS:
        for i in range(count):
            y[i] = within(a[i], 0, math.INFINITY) + log1p(exp(-math.fabs(a[i])))
    elif operation == Operation.SINH:
        for i in range(count):
            y[i] = math.copysign(expm1_of_negative(-2 * math.fabs(a[i])) * half_exp(math.fabs(a[i])), a[i])
    elif operation == Operation.COSH:
        for i in range(count):
            part = half_exp(math.fabs(a[i]))
            y[i] = part + 0.25 / part
    else:
        return False
    return True
