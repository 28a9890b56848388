// NVIDIA instructions that OpenCL C has no words for. Only devices that can build `probe_ptx` get them.

#if PTX

// A warp's 16x8 sums, plus the product of its 16x16 and 16x8 matrices of halves.
INLINE float4 mma(float4 sums, uint4 a, uint2 b) {
    float s0 = sums.s0, s1 = sums.s1, s2 = sums.s2, s3 = sums.s3;
    __asm__ volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                     "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                     : "+f"(s0), "+f"(s1), "+f"(s2), "+f"(s3)
                     : "r"(a.s0), "r"(a.s1), "r"(a.s2), "r"(a.s3), "r"(b.s0), "r"(b.s1));
    return (float4)(s0, s1, s2, s3);
}

// Bypassing the first cache (.cg) is up to three times slower on an H100 where tiles read the same bytes twice.
#if WARPGROUPS
#define COPY_CACHE "cg"
#else
#define COPY_CACHE "ca"
#endif

// Starts to copy 16 bytes, or zeros unless `present`, without passing through registers.
INLINE void start_copy(local void *to, global const void *from, bool present) {
    __asm__ volatile("cp.async." COPY_CACHE ".shared.global [%0], [%1], 16, %2;"
                     :: "r"((uint)(size_t)to), "l"((ulong)from), "r"(present ? 16 : 0) : "memory");
}

// Four 8x8 matrices of halves, as `mma` takes them. Each eight work items of a warp point to the rows of one.
#define DEFINE_MATRIX_LOAD(name, option)                                                                \
    INLINE uint4 name(local const void *row) {                                                          \
        uint a, b, c, d;                                                                                \
        __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4" option ".shared.b16 {%0,%1,%2,%3}, [%4];"      \
                         : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"((uint)(size_t)row) : "memory");     \
        return (uint4)(a, b, c, d);                                                                     \
    }
DEFINE_MATRIX_LOAD(load_matrices, "")
DEFINE_MATRIX_LOAD(load_matrices_transposed, ".trans")

// The value of the work item whose place in the warp differs by these bits. The whole warp has to ask.
INLINE float from_lane_across(float value, uint bits) {
    __asm__ volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+f"(value) : "r"(bits));
    return value;
}

#define END_COPIES() __asm__ volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_COPIES(may_remain) __asm__ volatile("cp.async.wait_group %0;" :: "n"(may_remain) : "memory")

#if defined(PROBE)
KERNEL void probe_ptx(global uint4 *data) {
    local uint4 copied[GROUP_SIZE];
    const uint item = get_local_id(0);
    start_copy(copied + item, data + item, true);
    END_COPIES();
    AWAIT_COPIES(0);
    data[item] = as_uint4(mma((float4)0, copied[item], copied[item].lo));
}
#endif

#else

#define END_COPIES()
#define AWAIT_COPIES(may_remain)

#endif
