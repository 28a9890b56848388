# Reductions of float32 and float16, along contiguous lines or down lines that lie side by side.

from libc.math cimport INFINITY

include "../simd/items.pxi"

cdef extern from "vector/halves.h" nogil:
    ctypedef int halves
    halves load_halves(const void* p, Size n)
    void store_some_halves(void* p, halves v, Size n)
    vec widen_halves(halves v)
    halves narrow_to_halves(vec x)

cdef enum:
    CHAINS = 4  # independent totals along a line, which hide the latency of an addition
    LEAF = 256  # longer runs of vectors are halved, so that rounding errors grow with the logarithm of the length
    STRIP_VECTORS = 128  # of lines side by side
    DEPTH = 8  # elements of each of them, which are combined before they join its total

cpdef enum Kind:
    SUM
    SUM_SQUARE
    PROD
    MAX
    MIN

cdef struct Folding:
    Lines lines
    Kind kind
    float divisor

# A float16 is held as its bits.
ctypedef fused Real:
    float
    uint16_t


cdef inline vec neutral(Kind kind) noexcept nogil:
    return splat(-INFINITY if kind == MAX else INFINITY if kind == MIN else 1 if kind == PROD else 0)


cdef inline vec merge(Kind kind, vec a, vec b) noexcept nogil:
    if kind == MAX or kind == MIN:
        return maximum(a, b) if kind == MAX else minimum(a, b)
    return a * b if kind == PROD else a + b


cdef inline vec term_at(Kind kind, Real* place, Size count) noexcept nogil:
    """Lanes beyond `count` are neutral."""
    cdef float spilled[LANES]
    cdef vec x
    if Real is float:
        x = load_first(place, count, neutral(kind))
    else:
        x = widen_halves(load_halves(place, count))
        if count < LANES:
            store(spilled, x)
            x = load_first(spilled, count, neutral(kind))
    return x * x if kind == SUM_SQUARE else x


cdef inline void store_results(const Folding* self, Real* place, vec totals, Size count) noexcept nogil:
    if Real is float:
        store_first(place, totals / splat(self.divisor), count)
    else:
        store_some_halves(place, narrow_to_halves(totals / splat(self.divisor)), count)


cdef inline vec fold_leaf(Kind kind, Real* line, Size length) noexcept nogil:
    cdef vec totals[CHAINS]
    cdef int chain
    for chain in range(CHAINS):
        totals[chain] = neutral(kind)
    while length >= CHAINS * LANES:
        for chain in range(CHAINS):
            totals[chain] = merge(kind, totals[chain], term_at(kind, line + chain * LANES, LANES))
        line += CHAINS * LANES
        length -= CHAINS * LANES
    for chain in range(CHAINS):
        if length > chain * LANES:
            totals[chain] = merge(kind, totals[chain], term_at(kind, line + chain * LANES, length - chain * LANES))
    return merge(kind, merge(kind, totals[0], totals[1]), merge(kind, totals[2], totals[3]))


cdef vec fold_long(Kind kind, Real* line, Size length) noexcept nogil:
    cdef Size half = length // (2 * CHAINS * LANES) * CHAINS * LANES
    if length > LEAF * LANES:
        return merge(kind, fold_long(kind, line, half), fold_long(kind, line + half, length - half))
    if kind == SUM:
        return fold_leaf(SUM, line, length)
    if kind == SUM_SQUARE:
        return fold_leaf(SUM_SQUARE, line, length)
    if kind == PROD:
        return fold_leaf(PROD, line, length)
    return fold_leaf(MAX, line, length) if kind == MAX else fold_leaf(MIN, line, length)


cdef inline void fold_lines(Kind kind, vec* totals, Real* source, Size rows, Size row, Size length) noexcept nogil:
    cdef int i
    for i in range(min(rows, <Size>LANES)):
        if length <= LANES:
            totals[i] = term_at(kind, source + i * row, length)
        elif length <= LEAF * LANES:
            totals[i] = fold_leaf(kind, source + i * row, length)
        else:
            totals[i] = fold_long(kind, source + i * row, length)
    for i in range(min(rows, <Size>LANES), LANES):
        totals[i] = zero()


cdef inline vec fold_each(Kind kind, vec* totals) noexcept nogil:
    """Zips halve the lanes of each vector, until one holds all their results."""
    cdef int bit, i, half
    for bit in range(1, 5):
        half = LANES >> bit
        for i in range(half):
            totals[i] = merge(kind, zip_low(totals[i], totals[i + half]), zip_high(totals[i], totals[i + half]))
    return totals[0]


cdef inline void fold_along(const Folding* self, Kind kind, Real* output, Real* source, Size rows) noexcept nogil:
    """Each line is folded into a vector. Those of short lines stay in registers."""
    cdef Size length = self.lines.space.columns, row = self.lines.source.row
    cdef vec totals[LANES]
    cdef vec spilled[LANES]
    cdef int i
    while rows > 0:
        if length <= LANES <= rows:
            for i in range(LANES):
                totals[i] = term_at(kind, source + i * row, length)
                prefetch(source + (i + 16 * LANES) * row)
            store_results(self, output, fold_each(kind, totals), LANES)
        else:
            fold_lines(kind, spilled, source, rows, row, length)
            store_results(self, output, fold_each(kind, spilled), rows)
        output, source, rows = output + LANES, source + LANES * row, rows - LANES


cdef inline vec fold_deep(Kind kind, Real* source, Size step, Size depth, Size count) noexcept nogil:
    cdef vec total = term_at(kind, source, count)
    cdef Size i
    for i in range(1, depth):
        total = merge(kind, total, term_at(kind, source + i * step, count))
    return total


cdef inline void deepen(Kind kind, vec* totals, Real* source, Size step, Size depth, Size width) noexcept nogil:
    cdef Size i, whole = width // LANES
    for i in range(whole):
        totals[i] = merge(kind, totals[i], fold_deep(kind, source + i * LANES, step, depth, LANES))
    if width % LANES:
        totals[whole] = merge(kind, totals[whole], fold_deep(kind, source + whole * LANES, step, depth, width % LANES))


cdef inline void fold_strip(const Folding* self, Kind kind, Real* output, Real* source, Size width) noexcept nogil:
    """Reads memory in long runs, while the totals stay in the nearest cache."""
    cdef vec totals[STRIP_VECTORS]
    cdef vec recent[STRIP_VECTORS]
    cdef Size left = self.lines.space.columns, step = self.lines.source.column
    cdef Size i, depth, vectors = ceil_div(width, LANES)
    for i in range(vectors):
        totals[i] = recent[i] = neutral(kind)
    while left:
        depth = (left - 1) % DEPTH + 1
        if depth == DEPTH:
            deepen(kind, recent, source, step, DEPTH, width)
        else:
            deepen(kind, recent, source, step, depth, width)
        source += depth * step
        left -= depth
        if left % (LEAF * DEPTH) == 0:
            for i in range(vectors):
                totals[i], recent[i] = merge(kind, totals[i], recent[i]), neutral(kind)
    for i in range(vectors):
        store_results(self, output + i * LANES, totals[i], width - i * LANES)


cdef inline void fold_as(const Folding* self, Kind kind, Real* output, Real* source, Size rows) noexcept nogil:
    cdef Size i, strip = STRIP_VECTORS * LANES
    if not self.lines.side_by_side:
        fold_along(self, kind, output, source, rows)
        return
    for i in range(ceil_div(rows, strip)):
        fold_strip(self, kind, output + i * strip, source + i * strip, min(rows - i * strip, strip))


cdef void fold_block(const Folding* self, Real* output, Real* source, Size rows) noexcept nogil:
    if self.kind == SUM:
        fold_as(self, SUM, output, source, rows)
    elif self.kind == SUM_SQUARE:
        fold_as(self, SUM_SQUARE, output, source, rows)
    elif self.kind == PROD:
        fold_as(self, PROD, output, source, rows)
    elif self.kind == MAX:
        fold_as(self, MAX, output, source, rows)
    else:
        fold_as(self, MIN, output, source, rows)


cdef void folding(const Folding* self, Context* context, Size begin, Size end) noexcept nogil:
    cdef const Lines* lines = &self.lines
    cdef Size unit
    for unit in range(begin, end):
        region = region_of(&lines.space, &lines.blocks, unit)
        source = start_of(&lines.source, &lines.space, &region, context)
        output = start_of(&lines.output, &lines.space, &region, context)
        if lines.source.encoding.item_size == 4:
            fold_block(self, <float*>output, <float*>source, region.rows)
        else:
            fold_block(self, <uint16_t*>output, <uint16_t*>source, region.rows)


def pack_folding(Folding fields):
    return (<char*>&fields)[:sizeof(fields)]


kernels = {"folding": <size_t>folding}
