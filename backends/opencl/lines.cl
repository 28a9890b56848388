// Kernels that summarise lines of LENGTH elements. A work group takes ACROSS vectors of lines, and
// SLICES work items share each of them. With LENGTHWISE, a vector lies along one line instead.

#if LENGTHWISE
#define LINES_IN_VECTOR 1
#define AT(access, position, line) access(line, position)
#define DELIVER(value, position, line) store_y(epilogue(value, line, position), line, position)
#else
#define LINES_IN_VECTOR LANES
#define AT(access, position, line) access(position, line)
#define DELIVER(value, position, line) store_y(epilogue(value, position, line), position, line)
#endif
#define POSITIONS_IN_VECTOR (LANES / LINES_IN_VECTOR)

typedef struct {
    uint line, slice;
    bool exists;
    local lanes *shares;  // one for each slice, SHARE_STEP apart
} Place;

// Neighbouring work items take neighbouring addresses, whichever way the lines run.
#define SHARE_STEP (LINES_ARE_CONTIGUOUS ? 1 : ACROSS)

INLINE Place find_place(local lanes *shares) {
    const uint item = get_local_id(0), slice = item / SHARE_STEP % SLICES;
    const uint vector = (uint)get_group_id(0) * ACROSS + (LINES_ARE_CONTIGUOUS ? item / SLICES : item % ACROSS);
    const uint line = vector * LINES_IN_VECTOR, last = LINES - LINES_IN_VECTOR;
    // Spare work items repeat the last line, as they have to reach the barriers.
    return (Place){min(line, last), slice, line < LINES, shares + item - slice * SHARE_STEP};
}

#define EACH(position, place)                                                                     \
    _Pragma("unroll 4") for (uint position = place.slice * POSITIONS_IN_VECTOR; position < LENGTH; \
                             position += SLICES * POSITIONS_IN_VECTOR)

enum { SUM, MAX, MIN };

INLINE lanes neutral(int kind) { return (lanes)(kind == SUM ? 0 : kind == MAX ? -INFINITY : INFINITY); }

INLINE lanes combine(int kind, lanes a, lanes b) {
    return kind == SUM ? a + b : kind == MAX ? op_max(a, b) : op_min(a, b);
}

INLINE float combine_floats(int kind, float a, float b) { return (Lanes){combine(kind, (lanes)a, (lanes)b)}.each[0]; }

// Gives every slice the summary of the whole line. Two rounds, in a fixed order, need only three barriers.
INLINE lanes over_slices(int kind, lanes share, Place place) {
#if LENGTHWISE
    const Lanes parts = {share};
    float whole = parts.each[0];
    UNROLL for (int i = 1; i < LANES; i++) whole = combine_floats(kind, whole, parts.each[i]);
#if PTX && GROUP_SIZE % 32 == 0  // the slices in one warp need no memory
    UNROLL for (uint bit = 1; bit < min(SLICES, 32); bit *= 2)
        whole = combine_floats(kind, whole, from_lane_across(whole, bit));
    if (SLICES <= 32) return whole;
    local float *by_warp = (local float *)place.shares;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (place.slice % 32 == 0) by_warp[place.slice / 32] = whole;
    barrier(CLK_LOCAL_MEM_FENCE);
    whole = by_warp[0];
    UNROLL for (uint warp = 1; warp < SLICES / 32; warp++) whole = combine_floats(kind, whole, by_warp[warp]);
    return whole;
#endif
    share = whole;
#endif
#if SLICES > 1
    const uint leaders = SLICES < 16 ? 1 : SLICES < 256 ? 4 : 16;
    barrier(CLK_LOCAL_MEM_FENCE);
    place.shares[place.slice * SHARE_STEP] = share;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (place.slice < leaders) {
        for (uint i = 1; i < SLICES / leaders; i++)
            share = combine(kind, share, place.shares[(place.slice + i * leaders) * SHARE_STEP]);
        place.shares[place.slice * SHARE_STEP] = share;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    share = place.shares[0];
    for (uint i = 1; i < leaders; i++) share = combine(kind, share, place.shares[i * SHARE_STEP]);
#endif
    return share;
}

#if defined(REDUCE)

KERNEL void reduce(KERNEL_PARAMETERS) {
    local lanes shares[GROUP_SIZE];
    const Place at = find_place(shares);
    lanes summary = neutral(KIND);
    EACH(i, at) {
        const lanes x = AT(load_x, i, at.line);
#if SQUARES
        summary = fma(x, x, summary);
#else
        summary = combine(KIND, summary, x);
#endif
    }
    summary = over_slices(KIND, summary, at);
    if (at.exists && at.slice == 0) DELIVER(summary / (float)DIVISOR, 0, at.line);
}

#elif defined(SOFTMAX)

KERNEL void softmax(KERNEL_PARAMETERS) {
    local lanes shares[GROUP_SIZE];
    const Place at = find_place(shares);
    lanes largest = neutral(MAX), sum = 0;
    EACH(i, at) largest = op_max(largest, AT(load_x, i, at.line));
    largest = over_slices(MAX, largest, at);
    EACH(i, at) sum += exp(AT(load_x, i, at.line) - largest);
    sum = over_slices(SUM, sum, at);
    if (!at.exists) return;
    EACH(i, at) DELIVER(exp(AT(load_x, i, at.line) - largest) / sum, i, at.line);
}

#elif defined(NORMALIZE)

KERNEL void normalize_lines(KERNEL_PARAMETERS) {
    local lanes shares[GROUP_SIZE];
    const Place at = find_place(shares);
    // Measuring from the first element keeps the digits that a large mean would cost.
    const lanes origin = LINES_IN_VECTOR > 1 ? AT(load_x, 0, at.line) : (lanes)AT(read_x, 0, at.line);
    lanes mean = 0, squares = 0;
    EACH(i, at) mean += AT(load_x, i, at.line) - origin;
    mean = over_slices(SUM, mean, at) / (float)LENGTH;
    EACH(i, at) {
        const lanes centred = AT(load_x, i, at.line) - origin - mean;
        squares = fma(centred, centred, squares);
    }
    const lanes scale = rsqrt(over_slices(SUM, squares, at) / (float)LENGTH + EPSILON);
    if (!at.exists) return;
    EACH(i, at) DELIVER((AT(load_x, i, at.line) - origin - mean) * scale, i, at.line);
}

#endif
