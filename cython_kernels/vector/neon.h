#include <arm_neon.h>

INLINE vec fma_(vec a, vec b, vec c) { return vfmaq_f32(c, a, b); }
INLINE vec at_least(vec x, vec low) { return vmaxq_f32(x, low); }
INLINE vec at_most(vec x, vec high) { return vminq_f32(x, high); }
INLINE vec maximum(vec a, vec b) { return vmaxq_f32(a, b); }
INLINE vec square_root(vec x) { return vsqrtq_f32(x); }
INLINE vec fma_factor(vec a, const float *factors, int lane, vec c) {
    switch (lane) {
    case 0: return vfmaq_laneq_f32(c, a, vld1q_f32(factors), 0);
    case 1: return vfmaq_laneq_f32(c, a, vld1q_f32(factors), 1);
    case 2: return vfmaq_laneq_f32(c, a, vld1q_f32(factors), 2);
    default: return vfmaq_laneq_f32(c, a, vld1q_f32(factors), 3);
    }
}
