#include <arm_neon.h>

INLINE vec fma_(vec a, vec b, vec c) { return vfmaq_f32(c, a, b); }
INLINE vec fma_doubles(vec a, vec b, vec c) { return (vec)vfmaq_f64((doubles)c, (doubles)a, (doubles)b); }
INLINE vec at_least(vec x, vec low) { return vmaxq_f32(x, low); }
INLINE vec at_most(vec x, vec high) { return vminq_f32(x, high); }
INLINE vec maximum(vec a, vec b) { return vmaxq_f32(a, b); }
INLINE int any_less(vec a, vec b) { return vmaxvq_u32(vcltq_f32(a, b)) != 0; }
INLINE vec square_root(vec x) { return vsqrtq_f32(x); }
INLINE vec round_down(vec x) { return vrndmq_f32(x); }
INLINE ivec widen(bytes v) { return (ivec)vmovl_u16(vget_low_u16(vmovl_u8((uint8x8_t)vdup_n_u32((uint32_t)v)))); }
INLINE halves low_16_bits(ivec v) { return (halves)vmovn_s32(v); }
INLINE bytes low_8_bits(ivec v) { return (bytes)((uint32x2_t)vmovn_s16(vcombine_s16(vmovn_s32(v), vmovn_s32(v))))[0]; }
