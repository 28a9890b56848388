/* The product of narrow numbers that this module's narrow tile is built on. Factors come packed in 32-bit words:
   `dot` multiplies each word of `weights` with the word `factors[lane]`, and adds up within the word. */

#if defined(GRAPHDSL_NEON)
#define WITH_LANE(function, sum, weights, factors, lane)                                                       \
    (lane == 0 ? function(sum, weights, factors, 0) : lane == 1 ? function(sum, weights, factors, 1)           \
     : lane == 2 ? function(sum, weights, factors, 2) : function(sum, weights, factors, 3))
INLINE vec load_words(const float *factors, int lanes) { return lanes == 1 ? vld1q_dup_f32(factors) : vld1q_f32(factors); }
INLINE vec fma_factor(vec sum, vec weights, const float *factors, int lane, int lanes) {
    return WITH_LANE(vfmaq_laneq_f32, sum, weights, load_words(factors, lanes), lane);
}
#else
INLINE vec load_words(const float *factors, int lanes) { return (vec)((ivec){0} + *(const unaligned_int *)factors); }
INLINE vec fma_factor(vec sum, vec weights, const float *factors, int lane, int lanes) {
    return fma_(weights, splat(*factors), sum);
}
#endif

#define DOT INLINE vec dot(vec sum, vec weights, const float *factors, int lane, int lanes)
#define WORDS load_words(factors, lanes)

#if defined(GRAPHDSL_AVX512_VNNI)
#define FACTOR_TYPE "uint8"
DOT {
    /* With the intrinsic, GCC copies every sum to another register and back. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(WORDS), "v"(weights));
    return sum;
}
#elif defined(GRAPHDSL_AVX512_BF16)
#define FACTOR_TYPE "bfloat16"
DOT { return _mm512_dpbf16_ps(sum, (__m512bh)weights, (__m512bh)WORDS); }
INLINE ivec to_halves(vec x) { return (ivec)_mm512_cvtepu16_epi32((__m256i)_mm512_cvtneps_pbh(x)); }
#elif defined(GRAPHDSL_NEON_DOT)
#define FACTOR_TYPE "int8"
DOT { return (vec)WITH_LANE(vdotq_laneq_s32, (int32x4_t)sum, (int8x16_t)weights, (int8x16_t)WORDS, lane); }
#elif defined(GRAPHDSL_NEON_BF16)
#define FACTOR_TYPE "bfloat16"
DOT { return WITH_LANE(vbfdotq_laneq_f32, sum, (bfloat16x8_t)weights, (bfloat16x8_t)WORDS, lane); }
INLINE ivec to_halves(vec x) { return (ivec)vmovl_u16((uint16x4_t)vcvt_bf16_f32(x)); }
#elif defined(GRAPHDSL_NEON_FP16)
#define FACTOR_TYPE "float16"
#define FMA_WORD(sum, weights, words, lane) vfmaq_f16(sum, weights, (float16x8_t)vdupq_laneq_f32(words, lane))
DOT { return (vec)WITH_LANE(FMA_WORD, (float16x8_t)sum, (float16x8_t)weights, WORDS, lane); }
INLINE ivec to_halves(vec x) { return (ivec)vmovl_u16((uint16x4_t)vcvt_f16_f32(x)); }
#else
/* Without an extension, bytes are widened to 16 bits: pairs of byte products would saturate a 16-bit sum. */
#define FACTOR_TYPE "int16"
#if defined(GRAPHDSL_AVX512)
DOT { return (vec)_mm512_add_epi32((__m512i)sum, _mm512_madd_epi16((__m512i)weights, (__m512i)WORDS)); }
#elif defined(GRAPHDSL_AVX2)
DOT { return (vec)_mm256_add_epi32((__m256i)sum, _mm256_madd_epi16((__m256i)weights, (__m256i)WORDS)); }
#elif defined(GRAPHDSL_NEON)
#define MLAL_WORD(sum, weights, words, lane) \
    vmlal_high_laneq_s16(vmlal_laneq_s16(sum, vget_low_s16(weights), words, 2 * lane), weights, words, 2 * lane + 1)
DOT {
    const uint8x16_t evens_then_odds = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    int16x8_t sorted = (int16x8_t)vqtbl1q_u8((uint8x16_t)weights, evens_then_odds);
    return (vec)WITH_LANE(MLAL_WORD, (int32x4_t)sum, sorted, (int16x8_t)WORDS, lane);
}
#else
INLINE ivec low_halves(vec words) { return (ivec)((uvec)words << 16) >> 16; }
DOT { return (vec)((ivec)sum + low_halves(weights) * low_halves(WORDS) + ((ivec)weights >> 16) * ((ivec)WORDS >> 16)); }
#endif
#endif

#if defined(GRAPHDSL_AVX512_VNNI) || defined(GRAPHDSL_NEON_DOT)
enum { FACTOR_BYTES = 1 };
#else
enum { FACTOR_BYTES = 2 };
#endif

#if defined(GRAPHDSL_AVX512_BF16) || defined(GRAPHDSL_NEON_BF16) || defined(GRAPHDSL_NEON_FP16)
enum { FACTORS_ARE_FLOATS = 1 };
#else
enum { FACTORS_ARE_FLOATS = 0 };
#define to_halves(x) ((ivec)(x))
#endif

/* Only float16 keeps sums of another kind than it starts from and ends with. */
#if defined(GRAPHDSL_NEON_FP16)
INLINE vec begin_dot(const float *initial) { return (vec){0}; }
INLINE vec end_dot(vec sum, const float *initial) {
    return load(initial) + vpaddq_f32(vcvt_f32_f16(vget_low_f16((float16x8_t)sum)), vcvt_high_f32_f16((float16x8_t)sum));
}
#else
INLINE vec begin_dot(const float *initial) { return load(initial); }
INLINE vec end_dot(vec sum, const float *initial) { return sum; }
#endif
