# Logarithms, powers and the hyperbolic functions.

# |x| = 2 ** exponent * mantissa, with the mantissa between the roots of 1/2 and 2. Zero, infinity and NaN have their
# logarithm for an exponent.
cdef struct Scientific:
    vec exponent
    vec mantissa


cdef inline Scientific scientific(vec x) noexcept nogil:
    cdef vec size = absolute(x), smallest_normal = splat(1.17549435e-38)
    cdef ivec bits = bits_of(if_less(size, smallest_normal, size * splat(WHOLE), size))
    cdef ivec whole = (bits - bits_of(splat(0.707106781))) >> 23
    cdef vec exponent = to_floats(whole) - if_less(size, smallest_normal, splat(23), zero())
    exponent = if_equal(size, zero(), splat(-INFINITY), if_less(size, splat(INFINITY), exponent, size))
    return Scientific(exponent, from_bits(bits - (whole << 23)))


cdef inline vec log(vec x) noexcept nogil:
    """The mantissa's logarithm is 2 atanh((m - 1) / (m + 1))."""
    cdef Scientific parts = scientific(x)
    cdef vec s = (parts.mantissa - splat(1)) / (parts.mantissa + splat(1))
    cdef vec rest = s * horner4(s * s, 2, 0.666667762, 0.399775594, splat(0.298713662))  # 8e-10
    return if_less(x, zero(), splat(NAN), fma(parts.exponent, splat(0.693147181), rest))


cdef inline vec log1p(vec x) noexcept nogil:
    """The second term gives back what the sum has rounded off."""
    cdef vec total = x + splat(1)
    return copy_sign(log(total) + unless_nan((x - (total - splat(1))) / total), x)


cdef inline vec expm1(vec x) noexcept nogil:
    cdef vec below = expm1_of_negative(-absolute(x))
    return if_less(zero(), x, -below * exp(x), below)


cdef inline vec size_of_power(vec base, vec exponent) noexcept nogil:
    """In doubles, so that a power that a float can hold comes out exactly."""
    cdef Scientific parts = scientific(base)
    cdef dvec mantissa = to_doubles(parts.mantissa)
    cdef dvec s = (mantissa - 1.0) / (mantissa + 1.0)
    cdef dvec z = s * s
    cdef dvec high = wide_fma(z, 0.43174227315, 0.576714149233)
    cdef dvec ratio = wide_fma(z * z, high, wide_fma(z, 0.961798849703, 2.88539007979))  # 7e-10
    cdef dvec logarithm = to_doubles(exponent) * wide_fma(s, ratio, to_doubles(parts.exponent))
    cdef dvec rounded = logarithm + 6755399441055744.0 - 6755399441055744.0  # 1.5 * 2 ** 52
    cdef dvec r = logarithm - rounded
    cdef dvec square = r * r
    high = wide_fma(square, 0.00015353362237, wide_fma(r, 0.0013398874743, 0.0096184373591))
    high = wide_fma(square, high, wide_fma(r, 0.055503324703, 0.24022647914))
    cdef dvec scale = wide_fma(square, high, wide_fma(r, 0.69314720286, 1.0))  # 2e-9
    cdef vec whole = to_singles(rounded)
    cdef vec power = times_power_of_two(to_singles(scale), within_exponents(whole))
    return if_less(whole, splat(-150), zero(), if_less(splat(128), whole, splat(INFINITY), power))


cdef inline vec pow(vec base, vec exponent) noexcept nogil:
    cdef vec one = splat(1), half = exponent * splat(0.5)
    cdef vec size = if_equal(absolute(base), one, one, if_equal(exponent, zero(), one, size_of_power(base, exponent)))
    if not any_less(copy_sign(one, base), zero()):
        return size
    cdef vec of_whole = if_equal(nearest(half), half, size, copy_sign(size, base))
    cdef vec of_fraction = if_less(base, zero(), if_equal(base, splat(-INFINITY), size, splat(NAN)), size)
    return if_equal(nearest(exponent), exponent, of_whole, of_fraction)


cdef inline vec half_exp(vec x) noexcept nogil:
    """It overflows later than exp(x) does."""
    cdef vec root = exp(x * splat(0.5))
    return root * splat(0.5) * root


cdef inline vec sinh(vec x) noexcept nogil:
    return copy_sign(expm1_of_negative(absolute(x) * splat(-2)) * half_exp(absolute(x)), x)


cdef inline vec cosh(vec x) noexcept nogil:
    cdef vec larger = half_exp(absolute(x))
    return larger + splat(0.25) / larger


cdef inline vec area(vec x, vec excess) noexcept nogil:
    """log(1 + excess), where the excess tends to 2x, and overflows long before x does."""
    cdef vec large = splat(1e9)
    return log1p(if_less(large, x, x, excess)) + if_less(large, x, splat(0.693147181), zero())


cdef inline vec asinh(vec x) noexcept nogil:
    return copy_sign(area(absolute(x), absolute(x) + x * x / (splat(1) + square_root(fma(x, x, splat(1))))), x)


cdef inline vec acosh(vec x) noexcept nogil:
    return area(x, x - splat(1) + square_root(x - splat(1)) * square_root(x + splat(1)))


cdef inline vec atanh(vec x) noexcept nogil:
    return copy_sign(log1p(absolute(x) * splat(2) / (splat(1) - absolute(x))) * splat(0.5), x)
