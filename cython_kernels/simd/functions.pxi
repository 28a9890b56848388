# Transcendental functions. The polynomials are minimax fits in relative error, which is given beside each.

cdef inline vec horner4(vec x, float c0, float c1, float c2, vec top) noexcept nogil:
    return fma(fma(fma(top, x, splat(c2)), x, splat(c1)), x, splat(c0))


# exp(x) = 2 ** exponent * (1 + rest * ratio)
cdef struct Reduced:
    vec exponent
    vec rest
    vec ratio


cdef inline Reduced reduce_exponent(vec x) noexcept nogil:
    cdef vec rounder = splat(ROUNDER)
    cdef vec exponent = fma(x, splat(1.44269504), rounder) - rounder
    cdef vec rest = fma(exponent, splat(-0.693147181), x)
    cdef vec top = fma(splat(0.00833332823), rest, splat(0.0418753012))
    return Reduced(exponent, rest, horner4(rest, 0.999999946, 0.499993758, 0.166669354, top))  # 4e-7


cdef inline vec exp(vec x) noexcept nogil:
    cdef Reduced parts = reduce_exponent(clamp(x, splat(-104), splat(89)))
    return times_power_of_two(fma(parts.rest, parts.ratio, splat(1)), parts.exponent)


cdef inline vec expm1_of_negative(vec x) noexcept nogil:
    """exp(x) - 1 without cancellation near zero."""
    cdef Reduced parts = reduce_exponent(clamp(x, splat(-20), zero()))
    cdef vec power = times_power_of_two(splat(1), parts.exponent)
    return fma(power, parts.rest * parts.ratio, power - splat(1))


cdef inline vec exp2(vec x) noexcept nogil:
    """Coarser and shorter than `exp`, for the activations that follow every layer of some networks."""
    cdef vec exponent = within_exponents(x)
    cdef vec rest = fraction(exponent)
    cdef vec ratio = horner4(rest, 0.693044829, 0.241280328, 0.052242212, splat(0.0134268475))  # 3e-6
    return times_power_of_two(fma(rest, ratio, splat(1)), exponent)


cdef inline vec over_one_plus_exp_of_minus(vec numerator, vec x) noexcept nogil:
    return numerator / (splat(1) + exp2(x * splat(-1.44269504)))


cdef inline vec with_sign_of(vec x, vec magnitude) noexcept nogil:
    return if_less(x, zero(), -magnitude, magnitude)


cdef inline vec tanh(vec x) noexcept nogil:
    cdef vec e = expm1_of_negative(absolute(x) * splat(-2))
    return with_sign_of(x, absolute(e / (e + splat(2))))


cdef inline vec softplus(vec x) noexcept nogil:
    """max(x, 0) + log(1 + e) with e = exp(-|x|), where the logarithm is 2 atanh(e / (2 + e))."""
    cdef vec e = exp(-absolute(x))
    cdef vec s = e / (e + splat(2))
    return fma(s, horner4(s * s, 1.99999967, 0.66676005, 0.395893978, splat(0.342265115)), at_least(x, zero()))  # 2e-7


cdef inline vec erfc_of_positive(vec x) noexcept nogil:
    cdef vec t = splat(1) / fma(x, splat(0.4), splat(1))
    cdef vec top = horner4(t, 0.133662875, 0.13588311, 0.138907915, splat(-0.0818527603))
    return exp2(x * x * splat(-1.44269504)) * t * horner4(t, 0.225924777, 0.22222598, 0.225245427, top)  # 3e-6


cdef inline vec erf(vec x) noexcept nogil:
    cdef vec square = x * x
    cdef vec top = fma(splat(0.00415876982), square, splat(-0.0263601918))
    cdef vec near_zero = x * horner4(square, 1.12837909, -0.376119294, 0.112737337, top)  # 7e-8
    return if_less(absolute(x), splat(0.75), near_zero, with_sign_of(x, splat(1) - erfc_of_positive(absolute(x))))


cdef inline vec gelu(vec x) noexcept nogil:
    cdef vec tail = erfc_of_positive(absolute(x) * splat(0.707106781)) * splat(0.5)
    return x * if_less(x, zero(), tail, splat(1) - tail)
