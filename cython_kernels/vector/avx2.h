#include <immintrin.h>

INLINE ivec first_lanes(ptrdiff_t n) { return (ivec){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)n; }
INLINE vec load_first(const float *p, ptrdiff_t n, vec fill) {
    return n >= LANES ? load(p) : blend(first_lanes(n), _mm256_maskload_ps(p, (__m256i)first_lanes(n)), fill);
}
INLINE void store_first(float *p, vec v, ptrdiff_t n) {
    if (n >= LANES) store(p, v);
    else _mm256_maskstore_ps(p, (__m256i)first_lanes(n), v);
}
INLINE vec fma_(vec a, vec b, vec c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vec fma_doubles(vec a, vec b, vec c) { return (vec)_mm256_fmadd_pd((doubles)a, (doubles)b, (doubles)c); }
INLINE vec at_least(vec x, vec low) { return _mm256_max_ps(low, x); }
INLINE vec at_most(vec x, vec high) { return _mm256_min_ps(high, x); }
INLINE vec maximum(vec a, vec b) { return _mm256_or_ps(_mm256_max_ps(a, b), _mm256_cmp_ps(a, a, _CMP_UNORD_Q)); }
INLINE int any_less(vec a, vec b) { return _mm256_movemask_ps((vec)(a < b)) != 0; }
INLINE vec square_root(vec x) { return _mm256_sqrt_ps(x); }
INLINE vec round_down(vec x) { return _mm256_floor_ps(x); }
INLINE vec zip_low(vec a, vec b) {
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x20);
}
INLINE vec zip_high(vec a, vec b) {
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x31);
}
INLINE ivec widen(bytes v) { return (ivec)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)v)); }
INLINE __m128i packed(ivec v) {
    return _mm_packus_epi32(_mm256_castsi256_si128((__m256i)v), _mm256_extracti128_si256((__m256i)v, 1));
}
INLINE halves low_16_bits(ivec v) { return (halves)packed(v & 0xffff); }
INLINE bytes low_8_bits(ivec v) { return (bytes)_mm_cvtsi128_si64(_mm_packus_epi16(packed(v & 0xff), packed(v & 0xff))); }
