// Convolution as a matrix product that is never formed: (PIXELS x DEPTH) patches by (DEPTH x FILTERS) weights,
// for each of GROUPS. Depth takes the group's CHANNELS a block at a time, and all the window's taps for each block,
// so that a pixel which neighbouring taps share is still in the cache.
//
// A work item sums ROWS pixels by VECTORS vectors of filters, and a tile is DOWN x ACROSS such items.
// Depth is walked in steps, and can be shared out twice over: among SLICES copies of the tile within a work group,
// and among SPLITS work groups. With STAGES, operands pass through a ring in local memory; without, each item
// loads its own. Operands move in 16-byte fragments: four floats, or eight halves for the tensor cores.
//
// With CODES, what is called a channel is a word of four 8-bit ones, and sums are integers. Weights that are further
// from their zero point than a byte can say are shared out among several PASSES over the window.
//
// With UNPACKED, the weights are plain (DEPTH x FILTERS) matrices, which makes this the product of any two tensors.
//
// With WARPGROUPS, Hopper's larger products take the steps: see warpgroups.cl.

#if !defined(WARPGROUPS)
#define WARPGROUPS 0
#endif

#if CODES
typedef integers totals;
#define PADDING ZERO_WORD
#else
typedef lanes totals;
#define PADDING 0
#define PASSES 1
#endif

#if CODES
typedef uint4 fragment;
#define PARTS 1
#elif TENSOR_CORES
typedef uint4 fragment;
#define PARTS 4  // fragments of a pixel in one step, each held by another work item
#define AS_FRAGMENT(value) as_uint4(narrow(value))
#else
typedef float4 fragment;
#define PARTS 1
#define AS_FRAGMENT(value) (value)
#endif

#define TAPS (PASSES * KERNEL_Y * KERNEL_X)
#define DEPTH (TAPS * CHANNELS)
#define TILE_PIXELS (DOWN * ROWS)
#define TILE_FILTERS (ACROSS * VECTORS * LANES)
#define ALL_STEPS CEIL_DIV(DEPTH, PARTS * LANES)
#define ROUND_STEPS (STEPS * SLICES)
#define ROUNDS CEIL_DIV(ALL_STEPS, ROUND_STEPS * SPLITS)
#define STEPS_OVERRUN (ROUNDS * ROUND_STEPS * SPLITS > ALL_STEPS)
#define PADDED_FILTERS (CEIL_DIV(FILTERS, 32) * 32)
#define EACH_SUM(r, v) UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int v = 0; v < VECTORS; v++)

typedef struct {
    uint group, split, first_pixel, first_filter, first_step;  // of the work group
    uint slice, down, across;                                  // of the work item within it
} Place;

INLINE Place find_place(void) {
    const uint columns = CEIL_DIV(FILTERS, TILE_FILTERS), rows = CEIL_DIV(PIXELS, TILE_PIXELS);
    const uint tile = get_group_id(0), item = (uint)get_local_id(0) % (DOWN * ACROSS);
    Place at;
    at.first_filter = tile % columns * TILE_FILTERS;
    at.first_pixel = tile / columns % rows * TILE_PIXELS;
    at.split = tile / columns / rows % SPLITS;
    at.group = GROUPS > 1 ? tile / columns / rows / SPLITS : 0;
    at.first_step = at.split * ROUNDS * ROUND_STEPS;
    at.slice = SLICES > 1 ? (uint)get_local_id(0) / (DOWN * ACROSS) : 0;
    // The tensor cores need each warp to be 8 items down and 4 across.
    at.across = TENSOR_CORES ? item % 4 + item / 32 % CEIL_DIV(ACROSS, 4) * 4 : item % ACROSS;
    at.down = TENSOR_CORES ? item / 4 % 8 + item / (8 * ACROSS) * 8 : item / ACROSS;
    return at;
}

#if WARPGROUPS
INLINE uint pixel_in_tile(Place at, int row) { return at.down / 8 * 16 + row * 8 + at.down % 8; }
#else
INLINE uint pixel_in_tile(Place at, int row) { return at.down + row * DOWN; }
#endif
INLINE uint filter_in_tile(Place at, int vector) { return (at.across + vector * ACROSS) * LANES; }
INLINE uint own_pixel(Place at, int row) { return at.first_pixel + pixel_in_tile(at, row); }
INLINE uint own_filter(Place at, int vector) { return at.first_filter + filter_in_tile(at, vector); }

// ---- Patches

typedef struct {
    int image, row, column, channel;
    bool present;
} Tap;

INLINE Tap find_tap(uint pixel, uint depth) {
    if (PIXELS % TILE_PIXELS) pixel = min(pixel, (uint)PIXELS - 1);
    const uint block = CHANNEL_BLOCK < CHANNELS ? depth / CHANNEL_BLOCK / TAPS : 0;
    const uint tap = TAPS > 1 ? depth / CHANNEL_BLOCK - block * TAPS : 0;
    const uint tap_y = PASSES > 1 ? tap / KERNEL_X % KERNEL_Y : tap / KERNEL_X;
    Tap at;
    at.image = pixel / (OUTPUT_Y * OUTPUT_X);
    at.row = (int)(pixel / OUTPUT_X % OUTPUT_Y) * STRIDE_Y - PAD_Y + (int)tap_y * DILATION_Y;
    at.column = (int)(pixel % OUTPUT_X) * STRIDE_X - PAD_X + (int)(tap % KERNEL_X) * DILATION_X;
    at.channel = TAPS > 1 ? block * CHANNEL_BLOCK + depth % CHANNEL_BLOCK : depth;
    at.present = (!(STEPS_OVERRUN || DEPTH % (PARTS * LANES)) | (depth < DEPTH))
               & (!PADDED | (((uint)at.row < INPUT_Y) & ((uint)at.column < INPUT_X)));
    return at;
}

#if CODES

#define PATCH_AT(tap, group) x_at(tap.image, tap.row, tap.column, group, tap.channel * 4)

INLINE uint patch_word(PARAMETERS, uint group, Tap at) {
    if (!at.present) return PADDING;
    if (PATCHES_ARE_WORDS) return *(global const uint *)PATCH_AT(at, group);
    union { uint all; uchar each[4]; } word;
    UNROLL for (int i = 0; i < 4; i++)  // bytes beyond the last channel meet weights of zero
        word.each[i] = read_x(at.image, at.row, at.column, group, min(at.channel * 4 + i, BYTE_CHANNELS - 1));
    return word.all;
}

INLINE fragment patch_fragment(PARAMETERS, uint group, uint pixel, uint depth) {
#if PATCHES_ARE_FRAGMENTS
    const Tap at = find_tap(pixel, depth);
    if (!at.present) return (fragment)PADDING;
    return *(global const fragment *)PATCH_AT(at, group);
#else
#define WORD(i) patch_word(ARGUMENTS, group, find_tap(pixel, depth + i))
    return (fragment)(WORD(0), WORD(1), WORD(2), WORD(3));
#endif
}

#else

#define PATCH_AT(tap, group) x_at(tap.image, tap.row, tap.column, group, tap.channel)

INLINE fragment patch_fragment(PARAMETERS, uint group, uint pixel, uint depth) {
#if CHANNELS % LANES
    Lanes values;
    UNROLL for (int i = 0; i < LANES; i++) {
        const Tap at = find_tap(pixel, depth + i);
        values.each[i] = at.present ? read_x(at.image, at.row, at.column, group, at.channel) : 0;
    }
    return AS_FRAGMENT(values.all);
#else
    const Tap at = find_tap(pixel, depth);
    if (!at.present) return (fragment)0;
    if (PATCHES_ARE_FRAGMENTS) return *(global const fragment *)PATCH_AT(at, group);
    const lanes values = load_x(at.image, at.row, at.column, group, at.channel);
    return AS_FRAGMENT(prologue(values, at.image, at.row, at.column, group, at.channel));
#endif
}

#endif

// ---- Weights: in each step, every block of 32 filters has four quarters of 8 * PARTS fragments.

INLINE uint place_in_step(uint filter, int quarter) {
    return (filter / 32 * 4 + quarter) * 8 * PARTS + (TENSOR_CORES ? (uint)get_local_id(0) % 32 : filter % 32 / LANES);
}

#if UNPACKED  // the order of packing is undone here

#if TENSOR_CORES  // a fragment is eight depths of one filter
INLINE uint filter_at(uint place) { return place / 128 * 32 + place / 8 % 4 * 8 + place / 32 % 4 * 2 + place / 4 % 2; }
INLINE uint depth_at(uint step, uint place) { return (step * PARTS + place % PARTS) * LANES; }
#define WEIGHTS(access, group, step, place) access(group, filter_at(place), depth_at(step, place))
#else  // or four filters at one depth
INLINE uint filter_at(uint place) { return place / 32 * 32 + place % 8 * LANES; }
INLINE uint depth_at(uint step, uint place) { return step * 4 + place / 8 % 4; }
#define WEIGHTS(access, group, step, place) access(group, depth_at(step, place), filter_at(place))
#endif

INLINE bool has_weights(uint step, uint place) {
    return (depth_at(step, place) < DEPTH) & (filter_at(place) < FILTERS);
}

#else

#define WEIGHTS(access, group, step, place) access(group, step, (place) * LANES)

INLINE bool has_weights(uint step, uint place) {
    return (!STEPS_OVERRUN | (step < ALL_STEPS))
         & ((CEIL_DIV(FILTERS, TILE_FILTERS) * TILE_FILTERS <= PADDED_FILTERS) | (place < PADDED_FILTERS * PARTS));
}

#endif

INLINE fragment weight_fragment(PARAMETERS, uint group, uint step, uint place) {
    if (!has_weights(step, place)) return (fragment)0;
#if WEIGHTS_ARE_FRAGMENTS
    return *(global const fragment *)WEIGHTS(weights_at, group, step, place);
#else
    return AS_FRAGMENT(WEIGHTS(load_weights, group, step, place));
#endif
}

// ---- One step

typedef struct { fragment patches[ROWS], weights[VECTORS][4]; } Operands;

#if TENSOR_CORES

// The weights are packed in the order that leaves each work item with the sums of eight adjacent filters.
#define MULTIPLY_QUARTER(quarter, pair, depths)                                                     \
    {                                                                                               \
        const uint2 upper = from->patches[r].depths, lower = from->patches[r + 1].depths;           \
        const float4 both = mma((float4)(sums[r][v].pair, sums[r + 1][v].pair),                     \
                                (uint4)(upper.x, lower.x, upper.y, lower.y), from->weights[v][quarter].depths); \
        sums[r][v].pair = both.lo;                                                                  \
        sums[r + 1][v].pair = both.hi;                                                              \
    }
#define MULTIPLY(depths)                             \
    UNROLL for (int r = 0; r < ROWS; r += 2)         \
        UNROLL for (int v = 0; v < VECTORS; v++) {   \
            MULTIPLY_QUARTER(0, s01, depths)         \
            MULTIPLY_QUARTER(1, s23, depths)         \
            MULTIPLY_QUARTER(2, s45, depths)         \
            MULTIPLY_QUARTER(3, s67, depths)         \
        }

INLINE void multiply(totals sums[ROWS][VECTORS], const Operands *from) { MULTIPLY(lo) MULTIPLY(hi) }

#else

#if CODES
INLINE totals multiply_add(uint patch, uint4 weights, totals sums) {
    const uint factors = patch ^ TO_SIGNED;
    return (totals)(add_dot(sums.s0, factors, weights.s0), add_dot(sums.s1, factors, weights.s1),
                    add_dot(sums.s2, factors, weights.s2), add_dot(sums.s3, factors, weights.s3));
}
#else
#define multiply_add(patch, weights, sums) fma((lanes)patch, weights, sums)
#endif

#define MULTIPLY(k)                                  \
    UNROLL for (int r = 0; r < ROWS; r++)            \
        UNROLL for (int v = 0; v < VECTORS; v++)     \
            sums[r][v] = multiply_add(from->patches[r].s##k, from->weights[v][k], sums[r][v]);

INLINE void multiply(totals sums[ROWS][VECTORS], const Operands *from) {
    MULTIPLY(0) MULTIPLY(1) MULTIPLY(2) MULTIPLY(3)
}

#endif

// ---- All the steps

#if STAGES

#define WEIGHT_PITCH (TILE_FILTERS * PARTS)

// A pixel's fragments stay together, as in global memory; PATCH_PITCH spreads the pixels over the memory banks.
typedef struct { fragment patches[TILE_PIXELS][PATCH_PITCH], weights[ROUND_STEPS][WEIGHT_PITCH]; } Stage;

#if WARPGROUPS
#define PATCH_IN(stage, pixel, part) &stage->patches[0][swizzled(pixel * PATCH_PITCH + part, 128)]
#define WEIGHTS_IN(stage, step, column) &stage->weights[step][swizzled(column, 64)]
#else
#define PATCH_IN(stage, pixel, part) &stage->patches[pixel][part]
#define WEIGHTS_IN(stage, step, column) &stage->weights[step][column]
#endif

INLINE void fill(PARAMETERS, Place at, local Stage *stage, uint round) {
    const uint first_step = at.first_step + round * ROUND_STEPS, item = (uint)get_local_id(0) % GROUP_SIZE;

    const uint width = ROUND_STEPS * PARTS, part = item % width, depth = (first_step * PARTS + part) * LANES;
    UNROLL for (uint first = 0; first < TILE_PIXELS; first += GROUP_SIZE / width) {
        const uint pixel = first + item / width;
        if (pixel >= TILE_PIXELS) break;
        local fragment *to = PATCH_IN(stage, pixel, part);
#if PTX && PATCHES_ARE_FRAGMENTS
        const Tap tap = find_tap(at.first_pixel + pixel, depth);
        const bool is_spare = WARPGROUPS && PIXELS % TILE_PIXELS && at.first_pixel + pixel >= PIXELS;
        if (PADDING && !tap.present) *to = (fragment)PADDING;  // a copy can only fill with zeros
        else start_copy(to, PATCH_AT(tap, at.group), tap.present & !is_spare);
#else
        *to = patch_fragment(ARGUMENTS, at.group, at.first_pixel + pixel, depth);
#endif
    }

    UNROLL for (uint first = 0; first < ROUND_STEPS * WEIGHT_PITCH; first += GROUP_SIZE) {
        const uint step = (first + item) / WEIGHT_PITCH, column = (first + item) % WEIGHT_PITCH;
        if (step >= ROUND_STEPS) break;
        const uint place = at.first_filter * PARTS + column;
        local fragment *to = WEIGHTS_IN(stage, step, column);
#if PTX && WEIGHTS_ARE_FRAGMENTS
        start_copy(to, WEIGHTS(weights_at, at.group, first_step + step, place), has_weights(first_step + step, place));
#else
        *to = weight_fragment(ARGUMENTS, at.group, first_step + step, place);
#endif
    }
}

INLINE void refill(PARAMETERS, Place at, local Stage *ring, uint round) {
    if (round < ROUNDS) fill(ARGUMENTS, at, ring + round % STAGES, round);
    END_COPIES();
}

INLINE void start_ring(PARAMETERS, Place at, local Stage *ring, uint rounds) {
    UNROLL for (uint round = 0; round < rounds; round++) refill(ARGUMENTS, at, ring, round);
}

#if WARPGROUPS
INLINE void sum_steps(PARAMETERS, Place at, totals sums[ROWS][VECTORS], local Stage *ring);  // in warpgroups.cl
#else
INLINE void sum_steps(PARAMETERS, Place at, totals sums[ROWS][VECTORS], local Stage *ring) {
    start_ring(ARGUMENTS, at, ring, STAGES - 1);
    _Pragma("unroll 1") for (uint round = 0; round < ROUNDS; round++) {
        AWAIT_COPIES(STAGES - 2);
        barrier(CLK_LOCAL_MEM_FENCE);
        refill(ARGUMENTS, at, ring, round + STAGES - 1);

        local const Stage *stage = ring + round % STAGES;
        UNROLL for (int s = 0; s < STEPS; s++) {
            const uint step = at.slice * STEPS + s;
            Operands operands;
            UNROLL for (int r = 0; r < ROWS; r++)
                operands.patches[r] = stage->patches[pixel_in_tile(at, r)][step * PARTS + at.across % PARTS];
            UNROLL for (int v = 0; v < VECTORS; v++)
                UNROLL for (int q = 0; q < 4; q++)
                    operands.weights[v][q] = stage->weights[step][place_in_step(filter_in_tile(at, v), q)];
            multiply(sums, &operands);
        }
    }
}
#endif

#else

INLINE void fetch(PARAMETERS, Place at, Operands *to, uint step) {
    const uint depth = (step * PARTS + at.across % PARTS) * LANES;
    UNROLL for (int r = 0; r < ROWS; r++)
        to->patches[r] = patch_fragment(ARGUMENTS, at.group, own_pixel(at, r), depth);
    UNROLL for (int v = 0; v < VECTORS; v++)
        UNROLL for (int q = 0; q < 4; q++) {
            const uint place = place_in_step(own_filter(at, v), q);
            to->weights[v][q] = weight_fragment(ARGUMENTS, at.group, step, place);
        }
}

// Here the ring is in registers: a step's operands are requested again as soon as they have been used.
INLINE void sum_steps(PARAMETERS, Place at, totals sums[ROWS][VECTORS]) {
    const uint first_step = at.first_step + at.slice * STEPS;
    Operands ring[STEPS];
    UNROLL for (int s = 0; s < STEPS; s++) fetch(ARGUMENTS, at, ring + s, first_step + s);
    _Pragma("unroll 1") for (uint round = 1; round < ROUNDS; round++)
        UNROLL for (int s = 0; s < STEPS; s++) {
            multiply(sums, ring + s);
            fetch(ARGUMENTS, at, ring + s, first_step + round * ROUND_STEPS + s);
        }
    UNROLL for (int s = 0; s < STEPS; s++) multiply(sums, ring + s);
}

#endif

// ---- Results

#define FILTER_VECTORS CEIL_DIV(FILTERS, LANES)
#define SPLIT_VECTORS (GROUPS * PIXELS * FILTER_VECTORS)
#define PARTIAL_SUM(split, vector) ((global totals *)scratch)[(split) * SPLIT_VECTORS + (vector)]

// Places beyond the output repeat its edge, so that no branch stands between the epilogue's loads.
INLINE totals finish(PARAMETERS, Place at, totals sum, uint pixel, uint filter) {
    if (PIXELS % TILE_PIXELS) pixel = min(pixel, (uint)PIXELS - 1);
    if (FILTERS % TILE_FILTERS) filter = min(filter, (uint)(FILTER_VECTORS - 1) * LANES);
    return SPLITS > 1 ? sum : epilogue(sum, pixel, at.group, filter);
}

INLINE void deliver(PARAMETERS, Place at, totals result, uint pixel, uint filter) {
    if ((PIXELS % TILE_PIXELS && pixel >= PIXELS) || (FILTERS % TILE_FILTERS && filter >= FILTERS)) return;
#if SPLITS == 1
    store_y(result, pixel, at.group, filter);
#else
    PARTIAL_SUM(at.split, (at.group * PIXELS + pixel) * FILTER_VECTORS + filter / LANES) = result;
#endif
}

KERNEL void convolve(KERNEL_PARAMETERS) {
#if WARPGROUPS
    local totals *memory = large_local_memory();
#elif STAGES || SLICES > 1
    local totals memory[CEIL_DIV(LOCAL_BYTES, sizeof(totals))];  // the ring, and afterwards the slices' sums
#endif
    const Place at = find_place();
    totals sums[ROWS][VECTORS];
    EACH_SUM(r, v) sums[r][v] = 0;
#if STAGES
    sum_steps(ARGUMENTS, at, sums, (local Stage *)memory);
#else
    sum_steps(ARGUMENTS, at, sums);
#endif

#if SLICES == 1
    EACH_SUM(r, v) sums[r][v] = finish(ARGUMENTS, at, sums[r][v], own_pixel(at, r), own_filter(at, v));
    EACH_SUM(r, v) deliver(ARGUMENTS, at, sums[r][v], own_pixel(at, r), own_filter(at, v));
#else
    const uint width = TILE_FILTERS / LANES, area = TILE_PIXELS * width;
    if (STAGES) barrier(CLK_LOCAL_MEM_FENCE);
    EACH_SUM(r, v) memory[at.slice * area + pixel_in_tile(at, r) * width + filter_in_tile(at, v) / LANES] = sums[r][v];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = get_local_id(0); i < area; i += GROUP_SIZE) {
        totals sum = memory[i];
        UNROLL for (int slice = 1; slice < SLICES; slice++) sum += memory[slice * area + i];
        const uint pixel = at.first_pixel + i / width, filter = at.first_filter + i % width * LANES;
        deliver(ARGUMENTS, at, finish(ARGUMENTS, at, sum, pixel, filter), pixel, filter);
    }
#endif
}

#if SPLITS > 1
// A second launch rather than atomics, so that the order of the sum is fixed.
KERNEL void join_splits(KERNEL_PARAMETERS) {
    const uint i = get_global_id(0);
    if (i >= SPLIT_VECTORS) return;
    totals sum = 0;
    UNROLL for (int split = 0; split < SPLITS; split++) sum += PARTIAL_SUM(split, i);
    const uint filter = i % FILTER_VECTORS * LANES, pixel = i / FILTER_VECTORS % PIXELS;
    const uint group = i / FILTER_VECTORS / PIXELS;
    store_y(epilogue(sum, pixel, group, filter), pixel, group, filter);
}
#endif
