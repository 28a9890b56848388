// The scalar operations of elementwise programs: one function for each row of nodes/operations.py.

// Unlike fmax and fmin, these pass a NaN on.
INLINE lanes op_max(lanes a, lanes b) { return a < b || b != b ? b : a; }
INLINE lanes op_min(lanes a, lanes b) { return a > b || b != b ? b : a; }
INLINE lanes op_clamp(lanes x, lanes low, lanes high) { return op_min(op_max(x, low), high); }

#define TRUTH(condition) ((condition) ? (lanes)1 : (lanes)0)
INLINE lanes op_equal(lanes a, lanes b) { return TRUTH(a == b); }
INLINE lanes op_not_equal(lanes a, lanes b) { return TRUTH(a != b); }
INLINE lanes op_less(lanes a, lanes b) { return TRUTH(a < b); }
INLINE lanes op_less_equal(lanes a, lanes b) { return TRUTH(a <= b); }
INLINE lanes op_logical_and(lanes a, lanes b) { return TRUTH(a != (lanes)0 && b != (lanes)0); }
INLINE lanes op_logical_or(lanes a, lanes b) { return TRUTH(a != (lanes)0 || b != (lanes)0); }
INLINE lanes op_select(lanes condition, lanes a, lanes b) { return condition != (lanes)0 ? a : b; }

#if INTEGERS  // one at a time

#define BITS (8 * (int)sizeof(lanes))
#define IS_MINUS_ONE(x) ((x) < 0 && (x) == (lanes)-1)

// Only unsigned arithmetic is defined to wrap. NVIDIA's own saturating functions overlook that, and miss overflows.
INLINE lanes wrapped_product(lanes a, lanes b) { return (ulong)a * (ulong)b; }
INLINE lanes saturated(lanes wrapped, bool overflows, bool downward) {
    const lanes highest = ULONG_MAX >> (64 - BITS + ((lanes)-1 < 0));
    return SATURATES && overflows ? (downward ? ~highest : highest) : wrapped;
}
INLINE lanes op_add(lanes a, lanes b) {
    const lanes sum = (ulong)a + (ulong)b;
    return saturated(sum, (sum < a) != (b < 0), b < 0);
}
INLINE lanes op_sub(lanes a, lanes b) {
    const lanes difference = (ulong)a - (ulong)b;
    return saturated(difference, (difference > a) != (b < 0), b >= 0);
}
INLINE lanes op_mul(lanes a, lanes b) {
    const lanes product = wrapped_product(a, b);
    return saturated(product, mul_hi(a, b) != (lanes)-(product < 0), (a < 0) != (b < 0));
}
INLINE lanes op_div(lanes a, lanes b) { return b == 0 ? 0 : IS_MINUS_ONE(b) ? op_sub(0, a) : a / b; }
INLINE lanes op_abs(lanes x) { return x < 0 ? op_sub(0, x) : x; }
INLINE lanes op_sign(lanes x) { return (x > 0) - (x < 0); }
INLINE lanes op_fmod(lanes a, lanes b) { return b == 0 || IS_MINUS_ONE(b) ? 0 : a % b; }
INLINE lanes op_mod(lanes a, lanes b) {
    const lanes rest = op_fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
INLINE lanes op_pow(lanes base, lanes exponent) {
    lanes result = exponent >= 0 || base == 1 || IS_MINUS_ONE(base);
    for (exponent = exponent < 0 ? exponent & 1 : exponent; exponent; exponent >>= 1) {
        if (exponent & 1) result = wrapped_product(result, base);
        base = wrapped_product(base, base);
    }
    return result;
}

INLINE lanes op_bitwise_and(lanes a, lanes b) { return a & b; }
INLINE lanes op_bitwise_or(lanes a, lanes b) { return a | b; }
INLINE lanes op_bitwise_xor(lanes a, lanes b) { return a ^ b; }
INLINE lanes op_shift_left(lanes x, lanes count) { return count >= 0 && count < BITS ? (ulong)x << count : 0; }
INLINE lanes op_shift_right(lanes x, lanes count) { return count >= 0 && count < BITS ? x >> count : -(x < 0); }

#else

#if WORKS_IN_DOUBLES
#define REAL(constant) (lanes)constant
#else
#define REAL(constant) (lanes)PASTE(constant, f)
#endif

INLINE lanes op_add(lanes a, lanes b) { return a + b; }
INLINE lanes op_sub(lanes a, lanes b) { return a - b; }
INLINE lanes op_div(lanes a, lanes b) { return a / b; }

#if CODES && (PTX || defined(__NV_CL_C_VERSION))
// NVIDIA's assembler is free to fuse a product with a sum, unless the product names its rounding.
INLINE lanes op_mul(lanes a, lanes b) {
    Lanes left = {a}, right = {b}, product;
    UNROLL for (int i = 0; i < LANES; i++)
        __asm__("mul.rn.f32 %0, %1, %2;" : "=f"(product.each[i]) : "f"(left.each[i]), "f"(right.each[i]));
    return product.all;
}
#elif WORKS_IN_DOUBLES && defined(__NV_CL_C_VERSION)
INLINE lanes op_mul(lanes a, lanes b) {
    lanes product;
    __asm__("mul.rn.f64 %0, %1, %2;" : "=d"(product) : "d"(a), "d"(b));
    return product;
}
#else
INLINE lanes op_mul(lanes a, lanes b) { return a * b; }
#endif

INLINE lanes op_abs(lanes x) { return fabs(x); }
INLINE lanes op_multiply_add(lanes x, lanes scale, lanes shift) { return fma(x, scale, shift); }
INLINE lanes op_sqrt(lanes x) { return sqrt(x); }
INLINE lanes op_exp(lanes x) { return exp(x); }
INLINE lanes op_erf(lanes x) { return erf(x); }
INLINE lanes op_tanh(lanes x) { return tanh(x); }
#if PTX && !WORKS_IN_DOUBLES  // where the native functions are known to be good to a few units in the last place
INLINE lanes op_sigmoid(lanes x) { return native_recip(1.0f + native_exp(-x)); }
#else
INLINE lanes op_sigmoid(lanes x) { return 1.0f / (1.0f + exp(-x)); }
#endif
INLINE lanes op_softplus(lanes x) { return op_max(x, (lanes)0) + log1p(exp(-fabs(x))); }
INLINE lanes op_leaky_relu(lanes x, lanes slope) { return x > 0.0f ? x : op_mul(x, slope); }
INLINE lanes op_elu(lanes x, lanes alpha) { return x > 0.0f ? x : alpha * expm1(x); }
INLINE lanes op_silu(lanes x) { return x * op_sigmoid(x); }
INLINE lanes op_hard_swish(lanes x) {
    return x * op_clamp((x + 3.0f) * REAL(0.16666666666666667), (lanes)0, (lanes)1);
}
#if PTX && !WORKS_IN_DOUBLES && !CODES
// erfc takes longer than the product before it. This fit of the normal distribution's tail is within 8e-7 of its value.
INLINE lanes op_gelu(lanes all) {
    const float fit[] = {0.04735029f, -0.18077126f, 0.18232438f, 0.02560528f, 0.14006424f, 0.14170942f, 0.14371753f};
    Lanes value = {all};
    UNROLL for (int i = 0; i < LANES; i++) {
        const float x = value.each[i], t = quick_reciprocal(fma(fabs(x), 0.36f, 1.0f));
        float tail = fit[0];
        UNROLL for (int k = 1; k < 7; k++) tail = fma(tail, t, fit[k]);
        tail *= t * quick_exp2(x * x * (-0.5f * M_LOG2E_F));
        value.each[i] = x * (x > 0 ? 1 - tail : tail);
    }
    return value.all;
}
#else
INLINE lanes op_gelu(lanes x) { return x * (0.5f * erfc(x * -REAL(0.70710678118654752))); }
#endif

INLINE lanes op_log(lanes x) { return log(x); }
INLINE lanes op_log1p(lanes x) { return log1p(x); }
INLINE lanes op_expm1(lanes x) { return expm1(x); }
INLINE lanes op_pow(lanes base, lanes exponent) { return pow(base, exponent); }
// PoCL's vector forms of these spoil a tiny angle that lies beside a huge one.
#define LANE_BY_LANE(function)                                                          \
    INLINE lanes op_##function(lanes x) {                                               \
        Lanes value = {x};                                                              \
        UNROLL for (int i = 0; i < LANES; i++) value.each[i] = function(value.each[i]); \
        return value.all;                                                               \
    }
LANE_BY_LANE(sin)
LANE_BY_LANE(cos)
LANE_BY_LANE(tan)
INLINE lanes op_asin(lanes x) { return asin(x); }
INLINE lanes op_acos(lanes x) { return acos(x); }
INLINE lanes op_atan(lanes x) { return atan(x); }
INLINE lanes op_sinh(lanes x) { return sinh(x); }
INLINE lanes op_cosh(lanes x) { return cosh(x); }
INLINE lanes op_asinh(lanes x) { return asinh(x); }
INLINE lanes op_acosh(lanes x) { return acosh(x); }
INLINE lanes op_atanh(lanes x) { return atanh(x); }

INLINE lanes op_floor(lanes x) { return floor(x); }
INLINE lanes op_ceil(lanes x) { return ceil(x); }
INLINE lanes op_round(lanes x) { return rint(x); }
INLINE lanes op_sign(lanes x) { return x != x ? x : sign(x); }
INLINE lanes op_fmod(lanes a, lanes b) { return fmod(a, b); }
INLINE lanes op_mod(lanes a, lanes b) {
    const lanes rest = fmod(a, b);
    return rest == 0.0f ? copysign(rest, b) : (rest < 0.0f) != (b < 0.0f) ? rest + b : rest;
}

#endif
