#include <immintrin.h>

INLINE __mmask16 first_lanes(ptrdiff_t n) { return n >= LANES ? 0xffff : (1u << n) - 1; }
INLINE vec load_first(const float *p, ptrdiff_t n, vec fill) { return _mm512_mask_loadu_ps(fill, first_lanes(n), p); }
INLINE void store_first(float *p, vec v, ptrdiff_t n) { _mm512_mask_storeu_ps(p, first_lanes(n), v); }
INLINE vec fma_(vec a, vec b, vec c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vec fma_doubles(vec a, vec b, vec c) { return (vec)_mm512_fmadd_pd((doubles)a, (doubles)b, (doubles)c); }
INLINE vec at_least(vec x, vec low) { return _mm512_max_ps(low, x); }
INLINE vec at_most(vec x, vec high) { return _mm512_min_ps(high, x); }
INLINE vec maximum(vec a, vec b) { return _mm512_mask_max_ps(a, _mm512_cmp_ps_mask(a, a, _CMP_ORD_Q), a, b); }
INLINE vec if_less(vec a, vec b, vec yes, vec no) { return _mm512_mask_mov_ps(no, _mm512_cmplt_ps_mask(a, b), yes); }
INLINE vec if_equal(vec a, vec b, vec yes, vec no) { return _mm512_mask_mov_ps(no, _mm512_cmpeq_ps_mask(a, b), yes); }
INLINE int any_less(vec a, vec b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ) != 0; }
INLINE vec square_root(vec x) { return _mm512_sqrt_ps(x); }
INLINE vec times_power_of_two(vec x, vec exponent) { return _mm512_scalef_ps(x, exponent); }
INLINE vec fraction(vec x) { return _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC); }
INLINE vec within_exponents(vec x) { return x; }
INLINE vec zip_low(vec a, vec b) {
    return _mm512_permutex2var_ps(a, (__m512i)(ivec){0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23}, b);
}
INLINE vec zip_high(vec a, vec b) {
    return _mm512_permutex2var_ps(a, (__m512i)(ivec){8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31}, b);
}
INLINE ivec load_bytes(const void *p, ptrdiff_t n) {
    return (ivec)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first_lanes(n), p));
}
INLINE void store_bytes(void *p, ivec v, ptrdiff_t n) {
    _mm_mask_storeu_epi8(p, first_lanes(n), _mm512_cvtepi32_epi8((__m512i)v));
}
INLINE void store_halves(void *p, ivec v, ptrdiff_t n) {
    _mm256_mask_storeu_epi16(p, first_lanes(n), _mm512_cvtepi32_epi16((__m512i)v));
}
INLINE vec add_pairs(vec a, vec b) {
    /* Shuffles by immediates, as index vectors would take the tile's registers. */
    vec sums = _mm512_shuffle_ps(a, b, 0x88) + _mm512_shuffle_ps(a, b, 0xdd);
    sums = (vec)_mm512_permutex_pd((__m512d)sums, 0xd8);
    return _mm512_shuffle_f32x4(sums, sums, 0xd8);
}
