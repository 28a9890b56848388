/* The vector layer: one set of names over every instruction set. The build defines which one. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

/* Kernels get their tile sizes as constant arguments, which only works if `cdef inline` is obeyed. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))

#if defined(GRAPHDSL_AVX512)
enum { LANES = 16, REGISTERS = 32, TILE_VECTORS = 4, FACTOR_LANES = 1 };
#elif defined(GRAPHDSL_AVX2)
enum { LANES = 8, REGISTERS = 16, TILE_VECTORS = 2, FACTOR_LANES = 1 };
#elif defined(GRAPHDSL_NEON)
enum { LANES = 4, REGISTERS = 32, TILE_VECTORS = 4, FACTOR_LANES = 4 };
#else
enum { LANES = 4, REGISTERS = 16, TILE_VECTORS = 2, FACTOR_LANES = 1 };
#endif

/* The compiler gives these types + - * / and comparisons. */
typedef float vec __attribute__((vector_size(4 * LANES)));
typedef double dvec __attribute__((vector_size(8 * LANES)));
typedef double doubles __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));
typedef uint16_t halves __attribute__((vector_size(2 * LANES)));
typedef uint8_t bytes __attribute__((vector_size(LANES)));
typedef int32_t unaligned_int __attribute__((aligned(1)));
typedef float unaligned_vec __attribute__((vector_size(4 * LANES), aligned(1)));

INLINE vec load(const float *p) { return *(const unaligned_vec *)p; }
INLINE void store(float *p, vec v) { *(unaligned_vec *)p = v; }
INLINE vec splat(float x) { return x - (vec){0}; }
INLINE vec absolute(vec x) { return (vec)((ivec)x & INT32_MAX); }
INLINE vec blend(ivec mask, vec yes, vec no) { return (vec)((mask & (ivec)yes) | (~mask & (ivec)no)); }
INLINE vec unless_nan(vec x) { return (vec)((ivec)x & (x == x)); }
INLINE ivec bits_of(vec x) { return (ivec)x; }
INLINE vec from_bits(ivec x) { return (vec)x; }
INLINE vec to_floats(ivec x) { return __builtin_convertvector(x, vec); }
#define to_doubles(x) __builtin_convertvector(x, dvec)
#define to_singles(x) __builtin_convertvector(x, vec)
INLINE vec add_doubles(vec a, vec b) { return (vec)((doubles)a + (doubles)b); }
INLINE vec splat_pair(const float *p) {
    double pair;
    memcpy(&pair, p, sizeof pair);
    return (vec)(pair - (doubles){0});
}
#if defined(__x86_64__)
#define VECTOR_REGISTER "v"
#elif defined(__aarch64__)
#define VECTOR_REGISTER "w"
#else
#define VECTOR_REGISTER "m"
#endif
INLINE void need_now(vec x) { __asm__ volatile("" : : VECTOR_REGISTER(x)); }
INLINE vec load_once(const float *p) { vec x = load(p); __asm__("" : "+" VECTOR_REGISTER(x)); return x; }
INLINE void prefetch(const void *p) { __builtin_prefetch(p, 0, 3); }
INLINE void prefetch_to_write(const void *p) { __builtin_prefetch(p, 1, 3); }
INLINE void prefetch_far(const void *p) { __builtin_prefetch(p, 0, 2); }

#if !defined(GRAPHDSL_AVX512)
INLINE vec if_less(vec a, vec b, vec yes, vec no) { return blend(a < b, yes, no); }
INLINE vec if_equal(vec a, vec b, vec yes, vec no) { return blend(a == b, yes, no); }
#endif

#if defined(GRAPHDSL_AVX512)
#include "avx512.h"
#elif defined(GRAPHDSL_AVX2)
#include "avx2.h"
#elif defined(GRAPHDSL_NEON)
#include "neon.h"
#else
#include "generic.h"
#endif

/* A macro, as a function could not take vectors that are wider than a register. */
typedef union { dvec whole; vec half[2]; } Doubles;
#define FMA_HALF(a, b, c, i) fma_doubles(a.half[i], b.half[i], c.half[i])
#define wide_fma(x, y, z) ({ \
    Doubles a_ = {(x) - (dvec){0}}, b_ = {(y) - (dvec){0}}, c_ = {(z) - (dvec){0}}; \
    (Doubles){.half = {FMA_HALF(a_, b_, c_, 0), FMA_HALF(a_, b_, c_, 1)}}.whole; })

#if !defined(GRAPHDSL_AVX512) && !defined(GRAPHDSL_AVX2)
INLINE vec load_first(const float *p, ptrdiff_t n, vec fill) {
    if (n >= LANES) return load(p);
    return (vec){p[0], n > 1 ? p[1] : fill[1], n > 2 ? p[2] : fill[2], fill[3]};
}
INLINE void store_first(float *p, vec v, ptrdiff_t n) {
    if (n >= LANES) return store(p, v);
    p[0] = v[0];
    if (n > 1) p[1] = v[1];
    if (n > 2) p[2] = v[2];
}
INLINE vec zip_low(vec a, vec b) { return (vec){a[0], b[0], a[1], b[1]}; }
INLINE vec zip_high(vec a, vec b) { return (vec){a[2], b[2], a[3], b[3]}; }
#endif

#if !defined(GRAPHDSL_AVX512)
INLINE vec fraction(vec x) { return x - round_down(x); }
INLINE vec within_exponents(vec x) { return at_most(at_least(x, splat(-150)), splat(129)); }
/* In two halves, so that neither factor leaves the range of normal numbers. */
INLINE vec times_power_of_two(vec x, vec exponent) {
    ivec whole = __builtin_convertvector(round_down(exponent), ivec), half = whole >> 1;
    return x * (vec)(((half + 127) & 255) << 23) * (vec)(((whole - half + 127) & 255) << 23);
}
INLINE ivec load_bytes(const void *p, ptrdiff_t n) {
    bytes v = {0};
    if (n >= LANES) memcpy(&v, p, sizeof v);
    else memcpy(&v, p, n);
    return widen(v);
}
#define STORE_FIRST(p, v, n) (n >= LANES ? memcpy(p, &v, sizeof v) : memcpy(p, &v, n * sizeof v[0]))
INLINE void store_bytes(void *p, ivec wide, ptrdiff_t n) { bytes v = low_8_bits(wide); STORE_FIRST(p, v, n); }
INLINE void store_halves(void *p, ivec wide, ptrdiff_t n) { halves v = low_16_bits(wide); STORE_FIRST(p, v, n); }
#endif

#if defined(GRAPHDSL_AVX512)
INLINE vec fma_into(vec sum, vec a, vec b) { __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b)); return sum; }
#else
INLINE vec fma_into(vec sum, vec a, vec b) { return fma_(a, b, sum); }
INLINE vec add_pairs(vec a, vec b) { __builtin_trap(); }
#endif

#include "products.h"
