// Hopper's own instructions, hidden from the compiler as hopper.py explains. Only devices that pass
// `probe_hopper` get them.

#define HIDDEN(instructions) "//sm_90a " instructions
#define QUOTE(text) #text
#define QUOTED(macro) QUOTE(macro)

// LOCAL_BYTES, which may be more than OpenCL allows. A kernel can call this once.
INLINE local void *large_local_memory(void) {
    uint address;
    __asm__ volatile(HIDDEN(".shared .align 1024 .b8 large[" QUOTED(LOCAL_BYTES) "]; mov.u32 %0, large;")
                     : "=r"(address));
    return (local void *)(size_t)address;
}

// Describes a matrix in local memory whose rows have 128 or 64 bytes, in the order of `swizzled`.
INLINE ulong describe(local const void *matrix, uint row_bytes) {
    const ulong mode = row_bytes == 128 ? 1 : 2, eight_rows = 8 * row_bytes;
    return mode << 62 | eight_rows / 16 << 32 | 1 << 16 | (uint)(size_t)matrix / 16;
}

// Where a matrix keeps its 16-byte fragment number `index`, so that eight rows' lie in different banks.
INLINE uint swizzled(uint index, uint row_bytes) { return index ^ index / 8 % (row_bytes / 16); }

// The products read local memory by a way of their own, which a barrier alone does not order.
#define PUBLISH_TO_PRODUCTS() __asm__ volatile(HIDDEN("fence.proxy.async.shared::cta;") ::: "memory")

#define BEGIN_PRODUCTS() __asm__ volatile(HIDDEN("wgmma.fence.sync.aligned;") ::: "memory")
#define END_PRODUCTS() __asm__ volatile(HIDDEN("wgmma.commit_group.sync.aligned;") ::: "memory")

// Four warps start to add the product of 64 rows of `a` and some of `b`, each 16 halves long, to their sums.
#define START_PRODUCT(sums, a, b)                                                                               \
    __asm__ volatile(HIDDEN("wgmma.mma_async.sync.aligned." PRODUCT_SHAPE ".f32.f16.f16 " SUM_REGISTERS         \
                            ", 1, 1, 1, 0, 0;") : SUM_OPERANDS(sums) : "l"(a), "l"(b) : "memory")

#define AWAIT_PRODUCTS(sums, may_remain) \
    __asm__ volatile(HIDDEN("wgmma.wait_group.sync.aligned " QUOTED(may_remain) ";") : SUM_OPERANDS(sums) :: "memory")

#if defined(PROBE)
// Gives 1 if the hidden instructions are in force, and the driver grants the memory.
KERNEL void probe_hopper(global uint *answer) {
    uint uncovered = 0;
    __asm__ volatile(HIDDEN("mov.u32 %0, 1;") : "+r"(uncovered));
    if (uncovered) {
        volatile local uint *last = (local uint *)large_local_memory() + LOCAL_BYTES / 4 - 1;
        BEGIN_PRODUCTS();
        *last = uncovered;
        uncovered = *last;
    }
    *answer = uncovered;
}
#endif
