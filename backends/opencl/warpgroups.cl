// The convolution's steps on Hopper. Each of WARPGROUPS sets of four warps takes 64 of the tile's pixels and all its
// filters, and its products read the ring by themselves while the work items fill it further.

#if STAGES > 3  // with fewer, the ring cannot spare a stage
#define ROUNDS_UNDER_WAY 1
#else
#define ROUNDS_UNDER_WAY 0
#endif
#define ROUNDS_AHEAD (STAGES - 1 - ROUNDS_UNDER_WAY)

INLINE void sum_steps(PARAMETERS, Place at, totals sums[ROWS][VECTORS], local Stage *ring) {
    float flat[ROWS * VECTORS * LANES];
    UNROLL for (int i = 0; i < ROWS * VECTORS * LANES; i++) flat[i] = 0;
    start_ring(ARGUMENTS, at, ring, ROUNDS_AHEAD);
    _Pragma("unroll 1") for (uint round = 0; round < ROUNDS; round++) {
        AWAIT_COPIES(ROUNDS_AHEAD - 1);
        PUBLISH_TO_PRODUCTS();
        barrier(CLK_LOCAL_MEM_FENCE);

        local const Stage *stage = ring + round % STAGES;
        const ulong patches = describe(stage->patches[at.down / 32 * 64], 128), weights = describe(stage->weights, 64);
        BEGIN_PRODUCTS();
        UNROLL for (int part = 0; part < STEPS * PARTS; part += 2)  // a description counts in fragments
            START_PRODUCT(flat, patches + part, weights + part / PARTS * WEIGHT_PITCH + part % PARTS);
        END_PRODUCTS();

        refill(ARGUMENTS, at, ring, round + ROUNDS_AHEAD);
        AWAIT_PRODUCTS(flat, ROUNDS_UNDER_WAY);
    }
    AWAIT_PRODUCTS(flat, 0);

    EACH_SUM(r, v) {
        Lanes sum;
        UNROLL for (int i = 0; i < LANES; i++) sum.each[i] = flat[16 * v + i / 2 * 4 + 2 * r + i % 2];
        sums[r][v] = sum.all;
    }
}
