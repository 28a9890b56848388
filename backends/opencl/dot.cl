// `sum` plus the products of the four signed bytes of two words, by the instruction that DOT_PRODUCT names.

#define KHR_DOT 1
#define ARM_DOT 2
#define PTX_DOT 3

#if DOT_PRODUCT == ARM_DOT
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#endif

INLINE int add_dot(int sum, uint a, uint b) {
#if DOT_PRODUCT == KHR_DOT
    return sum + dot_4x8packed_ss_int(a, b);
#elif DOT_PRODUCT == ARM_DOT
    return sum + arm_dot(as_char4(a), as_char4(b));
#elif DOT_PRODUCT == PTX_DOT
    int result;
    __asm__("dp4a.s32.s32 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(sum));
    return result;
#else
    const int4 products = convert_int4(as_char4(a)) * convert_int4(as_char4(b));
    return sum + products.s0 + products.s1 + products.s2 + products.s3;
#endif
}

#if defined(PROBE)
KERNEL void probe_dot(global int *data) { data[0] = add_dot(data[0], data[1], data[2]); }
#endif
