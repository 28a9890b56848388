// Opens every program: the vector type that kernels compute in, and the way to and from memory.
// That is float, except in typed.cl. Half is only a storage format, so it needs no extension.

#pragma OPENCL FP_CONTRACT OFF

#define INLINE static inline __attribute__((always_inline))
#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
#define UNROLL _Pragma("unroll")
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)

#if SCRATCH
#define DECLARE(qualifier) OPERANDS(qualifier), global float *qualifier scratch
#define ARGUMENTS OPERAND_NAMES, scratch
#else
#define DECLARE(qualifier) OPERANDS(qualifier)
#define ARGUMENTS OPERAND_NAMES
#endif
#define KERNEL_PARAMETERS DECLARE(restrict)
#define PARAMETERS DECLARE()

#if LANES == 1
#define VECTOR(name) name
#else
#define VECTOR(name) JOIN(name, LANES)
#endif

#if defined(cl_khr_fp64)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#if INTEGERS || WORKS_IN_DOUBLES
typedef WORKING lanes;
typedef union { lanes all, each[1]; } Lanes;
#else

typedef VECTOR(float) lanes;
typedef union { lanes all; float each[LANES]; } Lanes;

// The bits of LANES halves, in whole words so that they move in one access.
#if LANES == 1
typedef ushort half_lanes;
#elif LANES == 2
typedef uint half_lanes;
#elif LANES == 4
typedef uint2 half_lanes;
#else
typedef uint4 half_lanes;
#endif

INLINE lanes widen(half_lanes bits) { return VECTOR(vload_half)(0, (const half *)&bits); }

INLINE half_lanes narrow(lanes all) {
    union { half_lanes all; uint pairs[CEIL_DIV(LANES, 2)]; } bits;
#if PTX && LANES > 1
    const Lanes value = {all};
    UNROLL for (int i = 0; i < LANES / 2; i++)
        __asm__("cvt.rn.f16x2.f32 %0, %2, %1;"
                : "=r"(bits.pairs[i]) : "f"(value.each[2 * i]), "f"(value.each[2 * i + 1]));
#else
    JOIN(VECTOR(vstore_half), _rte)(all, 0, (half *)&bits);
#endif
    return bits.all;
}

#if PTX
// Good to two units in the last place. They flush denormals, which spares most of their instructions.
INLINE float quick_reciprocal(float x) {
    __asm__("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
INLINE float quick_exp2(float x) {
    __asm__("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
#endif

INLINE float read_float(global const float *at) { return *at; }
INLINE float read_half(global const half *at) { return vload_half(0, at); }
INLINE void write_float(float value, global float *at) { *at = value; }
INLINE void write_half(float value, global half *at) { vstore_half_rte(value, 0, at); }

// Lanes lie `stride` apart, and only `count` of them exist. `run` elements are known to be adjacent and
// aligned; it is a constant, like `stride`, so each use compiles to one of the branches.
#define DEFINE_ACCESS(type, vector, Vector, stored, decode, encode)                           \
    INLINE vector load_##type(global const type *at, int stride, int run, int count) {        \
        if (run >= LANES) return decode(*(global const stored *)at);                          \
        if (stride == 0) return (vector)read_##type(at);                                      \
        Vector value;                                                                         \
        UNROLL for (int i = 0; i < LANES; i++)                                                \
            value.each[i] = i < count ? read_##type(at + i * stride) : 0;                     \
        return value.all;                                                                     \
    }                                                                                         \
    INLINE void store_##type(vector all, global type *at, int stride, int run, int count) {   \
        if (run >= LANES) {                                                                   \
            *(global stored *)at = encode(all);                                               \
            return;                                                                           \
        }                                                                                     \
        const Vector value = {all};                                                           \
        UNROLL for (int i = 0; i < LANES; i++)                                                \
            if (i < count) write_##type(value.each[i], at + i * stride);                      \
    }

DEFINE_ACCESS(float, lanes, Lanes, lanes, , )
DEFINE_ACCESS(half, lanes, Lanes, half_lanes, widen, narrow)

// A pixel of the images `x`, or `fill` beyond their edge. Loading the nearest pixel regardless leaves no branch,
// so that all of a window's loads can be in flight together.
#define PADDED_PIXEL(image, row, column, channel, fill)                                 \
    either((uint)(row) < INPUT_Y && (uint)(column) < INPUT_X,                           \
           load_x(image, clamp(row, 0, INPUT_Y - 1), clamp(column, 0, INPUT_X - 1), channel), (lanes)(fill))

INLINE lanes either(bool first, lanes a, lanes b) { return first ? a : b; }

#endif
