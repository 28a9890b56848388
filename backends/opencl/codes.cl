// Integers in memory, and the way between 8-bit codes and real values, which gives the reference's very bits.

typedef VECTOR(int) integers;
typedef union { integers all; int each[LANES]; } Integers;

#define TO_INTEGERS VECTOR(convert_int)
#define TO_LANES VECTOR(convert_float)

#define DEFINE_INTEGER(type)                                                  \
    INLINE int read_##type(global const type *at) { return *at; }             \
    INLINE void write_##type(int value, global type *at) { *at = value; }     \
    DEFINE_ACCESS(type, integers, Integers, VECTOR(type), TO_INTEGERS, VECTOR(convert_##type))

DEFINE_INTEGER(uchar)
DEFINE_INTEGER(char)
DEFINE_INTEGER(int)

INLINE lanes decode(integers codes, int zero_point, float scale) {
    return op_mul(TO_LANES(codes - zero_point), (lanes)scale);
}

// `low` is the lowest code's distance from the zero point.
INLINE integers encode(lanes real, int zero_point, float reciprocal, int low) {
    const lanes steps = op_mul(real, (lanes)reciprocal);
    return TO_INTEGERS(rint(clamp(steps != steps ? (lanes)0 : steps, (float)low, (float)(low + 255)))) + zero_point;
}
