#include <math.h>

INLINE vec fma_(vec a, vec b, vec c) { return a * b + c; }
INLINE vec fma_doubles(vec a, vec b, vec c) { return (vec)((doubles)a * (doubles)b + (doubles)c); }
INLINE vec at_least(vec x, vec low) { return if_less(x, low, low, x); }
INLINE vec at_most(vec x, vec high) { return if_less(high, x, high, x); }
INLINE vec maximum(vec a, vec b) { return blend((a > b) | (a != a), a, b); }
INLINE int any_less(vec a, vec b) { return a[0] < b[0] || a[1] < b[1] || a[2] < b[2] || a[3] < b[3]; }
INLINE vec square_root(vec x) { return (vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }
INLINE vec round_down(vec x) {
    vec truncated = to_floats(__builtin_convertvector(x, ivec));
    return truncated + to_floats(truncated > x);
}
INLINE ivec widen(bytes v) { return __builtin_convertvector(v, ivec); }
INLINE halves low_16_bits(ivec v) { return __builtin_convertvector(v, halves); }
INLINE bytes low_8_bits(ivec v) { return __builtin_convertvector(v, bytes); }
