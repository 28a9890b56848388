// Attention over halves on NVIDIA's tensor cores, with a running softmax. Each of WARPS warps takes 16 queries of one
// plane through the keys, which pass through local memory BLOCK_KEYS at a time.
//
// Of every 16x8 matrix of scores or results, a work item has two adjacent columns in two rows that are 8 apart.

#define TILE_QUERIES (16 * WARPS)
#define DEPTH_STEPS CEIL_DIV(DEPTH, 16)
#define WIDTH_STEPS CEIL_DIV(WIDTH, 16)
#define KEY_STEPS (BLOCK_KEYS / 16)

#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++)
// The last block's steps beyond the last key are left out.
#define EACH_KEY_STEP(s) EACH(s, KEY_STEPS) if (!is_edge || first_key + 16 * s < KEYS)

typedef union { float4 all; lanes rows[2]; float each[2][2]; } Matrix;

// Rows are an odd number of 16-byte fragments apart, which spreads them over the memory banks.
typedef struct { uint4 keys[BLOCK_KEYS][2 * DEPTH_STEPS + 1], values[BLOCK_KEYS][2 * WIDTH_STEPS + 1]; } Block;

typedef struct {
    uint plane, query, column;  // the first of the work item's two rows, and of its two columns
    uint4 queries[DEPTH_STEPS];
    float largest[2], total[2];
    Matrix results[WIDTH_STEPS][2];
} Progress;

#define STAGE(target, at, steps, length)                                                                \
    EACH(turn, CEIL_DIV(BLOCK_KEYS * 2 * steps, GROUP_SIZE)) {                                          \
        const uint i = turn * GROUP_SIZE + (uint)get_local_id(0) % GROUP_SIZE;                          \
        const uint row = i / (2 * steps), part = i % (2 * steps);                                       \
        const bool present = (first_key + row < KEYS) & (8 * part < length);                            \
        if (row < BLOCK_KEYS) start_copy(&target[row][part], at(plane, first_key + row, 8 * part), present); \
    }

INLINE void fill(PARAMETERS, local Block *block, uint plane, uint first_key) {
    STAGE(block->keys, key_at, DEPTH_STEPS, DEPTH)
    STAGE(block->values, value_at, WIDTH_STEPS, WIDTH)
    END_COPIES();
}

INLINE uint query_pair(PARAMETERS, uint plane, uint query, uint depth) {
    return depth < DEPTH ? *(global const uint *)query_at(plane, min(query, (uint)QUERIES - 1), depth) : 0;
}

// Only at an edge can keys be missing or out of reach.
INLINE void attend_to_block(PARAMETERS, Progress *own, local const Block *block, uint first_key, bool is_edge) {
    const uint lane = (uint)get_local_id(0) % 32;
    Matrix scores[KEY_STEPS][2];
    EACH(s, KEY_STEPS) EACH(h, 2) scores[s][h].all = 0;
    EACH_KEY_STEP(s) EACH(d, DEPTH_STEPS) {
        const uint4 keys = load_matrices(&block->keys[16 * s + lane / 16 * 8 + lane % 8][2 * d + lane / 8 % 2]);
        scores[s][0].all = mma(scores[s][0].all, own->queries[d], keys.lo);
        scores[s][1].all = mma(scores[s][1].all, own->queries[d], keys.hi);
    }

    EACH(r, 2) {
        const uint query = min(own->query + 8 * r, (uint)QUERIES - 1);
        float largest = own->largest[r];
        EACH(s, KEY_STEPS) EACH(h, 2) EACH(c, 2) {
            const uint key = first_key + 16 * s + 8 * h + own->column + c;
            const float mask = MASK(own->plane, query, is_edge ? min(key, (uint)KEYS - 1) : key);
            const bool is_seen = !is_edge || (key < KEYS && (int)key - (int)query <= REACH);
            scores[s][h].each[r][c] = is_seen ? fma(scores[s][h].each[r][c], SCALE, mask) : -INFINITY;
            largest = fmax(largest, scores[s][h].each[r][c]);
        }
        EACH(bit, 2) largest = fmax(largest, from_lane_across(largest, 1 << bit));

        const float decay = quick_exp2((own->largest[r] - largest) * M_LOG2E_F);
        own->largest[r] = largest;
        own->total[r] *= decay;
        EACH(w, WIDTH_STEPS) EACH(h, 2) own->results[w][h].rows[r] *= decay;
        EACH_KEY_STEP(s) EACH(h, 2) EACH(c, 2)
            own->total[r] += scores[s][h].each[r][c] = quick_exp2((scores[s][h].each[r][c] - largest) * M_LOG2E_F);
    }

    EACH_KEY_STEP(s) {
        const uint4 weights = (uint4)(narrow(scores[s][0].rows[0]), narrow(scores[s][0].rows[1]),
                                      narrow(scores[s][1].rows[0]), narrow(scores[s][1].rows[1]));
        EACH(w, WIDTH_STEPS) {
            const uint4 values = load_matrices_transposed(&block->values[16 * s + lane % 16][2 * w + lane / 16]);
            own->results[w][0].all = mma(own->results[w][0].all, weights, values.lo);
            own->results[w][1].all = mma(own->results[w][1].all, weights, values.hi);
        }
    }
}

KERNEL void attend(KERNEL_PARAMETERS) {
    local Block ring[2];
    const uint tiles = CEIL_DIV(QUERIES, TILE_QUERIES), item = get_local_id(0);
    const uint first_query = (uint)get_group_id(0) % tiles * TILE_QUERIES, warp_query = first_query + item / 32 * 16;
    const uint seen = clamp((long)first_query + TILE_QUERIES + REACH, 1L, (long)KEYS);
    const uint seen_by_all = clamp((long)first_query + 1 + REACH, 0L, (long)KEYS);

    Progress own;
    own.plane = (uint)get_group_id(0) / tiles;
    own.query = warp_query + item % 32 / 4;
    own.column = item % 4 * 2;
    fill(ARGUMENTS, ring, own.plane, 0);
#define PAIR(rows, depths) query_pair(ARGUMENTS, own.plane, own.query + rows, 16 * d + own.column + depths)
    EACH(d, DEPTH_STEPS) own.queries[d] = (uint4)(PAIR(0, 0), PAIR(8, 0), PAIR(0, 8), PAIR(8, 8));
    EACH(r, 2) {
        own.largest[r] = -MAXFLOAT;  // or hidden keys alone would give NaN
        own.total[r] = 0;
    }
    EACH(w, WIDTH_STEPS) EACH(h, 2) own.results[w][h].all = 0;

    _Pragma("unroll 1") for (uint first_key = 0, turn = 0; first_key < seen; first_key += BLOCK_KEYS, turn ^= 1) {
        AWAIT_COPIES(0);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (first_key + BLOCK_KEYS < seen) fill(ARGUMENTS, ring + (turn ^ 1), own.plane, first_key + BLOCK_KEYS);
        if (warp_query >= QUERIES) continue;
        if (first_key + BLOCK_KEYS <= seen_by_all) attend_to_block(ARGUMENTS, &own, ring + turn, first_key, false);
        else attend_to_block(ARGUMENTS, &own, ring + turn, first_key, true);
    }

    EACH(r, 2) {
        float sum = own.total[r];
        EACH(bit, 2) sum += from_lane_across(sum, 1 << bit);
        const float share = 1 / sum;
        EACH(w, WIDTH_STEPS) EACH(h, 2) {
            const uint query = own.query + 8 * r, column = 16 * w + 8 * h + own.column;
            const lanes result = either(sum == 0, (lanes)UNATTENDED, own.results[w][h].rows[r] * share);
            if (query < QUERIES && column < WIDTH) store_y(result, own.plane, query, column);
        }
    }
}
