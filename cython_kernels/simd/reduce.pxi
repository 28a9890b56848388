# Reductions along the rows of a matrix, or down its columns.

cdef enum:
    CHAINS = 4  # independent totals, which hide the latency of an addition
    LEAF = 256  # longer runs are halved, so that rounding errors grow with the logarithm of the length


cdef inline vec merge(Fold fold, vec a, vec b) noexcept nogil:
    return fold_in(Fold.SUM if fold == Fold.SUM_OF_SQUARES else fold, a, b, NULL)


cdef inline vec fold_leaf(Fold fold, const float* source, Size count, Size stride, Size width) noexcept nogil:
    cdef vec totals[CHAINS]
    cdef Size i
    cdef int chain
    for chain in range(CHAINS):
        totals[chain] = fold_start(fold)
    for i in range(count // CHAINS):
        for chain in range(CHAINS):
            totals[chain] = fold_in(fold, totals[chain], load_first(source, width, fold_start(fold)), NULL)
            source += stride
    for i in range(count % CHAINS):
        totals[0] = fold_in(fold, totals[0], load_first(source + i * stride, width, fold_start(fold)), NULL)
    return merge(fold, merge(fold, totals[0], totals[1]), merge(fold, totals[2], totals[3]))


cdef vec fold_vectors(Fold fold, const float* source, Size count, Size stride, Size width) noexcept nogil:
    """Fold `count` vectors that lie `stride` apart, of which the first `width` lanes exist."""
    cdef Size half = count // 2
    if count > LEAF:
        return merge(
            fold,
            fold_vectors(fold, source, half, stride, width),
            fold_vectors(fold, source + half * stride, count - half, stride, width),
        )
    if fold == Fold.SUM:
        return fold_leaf(Fold.SUM, source, count, stride, width)
    if fold == Fold.SUM_OF_SQUARES:
        return fold_leaf(Fold.SUM_OF_SQUARES, source, count, stride, width)
    if fold == Fold.LARGEST:
        return fold_leaf(Fold.LARGEST, source, count, stride, width)
    return fold_leaf(Fold.SMALLEST, source, count, stride, width)


cdef vec fold_row(Fold fold, const float* row, Size count) noexcept nogil:
    """The fold of a contiguous row, in every lane."""
    cdef Size tail = count % LANES
    cdef vec total = fold_vectors(fold, row, count // LANES, LANES, LANES)
    cdef int bit
    if tail:
        total = fold_in(fold, total, load_first(row + count - tail, tail, fold_start(fold)), NULL)
    for bit in range(4):
        if 1 << bit < LANES:
            total = merge(fold, zip_low(total, total), zip_high(total, total))
    return total


cdef void reduce(const Reduce* self, Context* context, Size begin, Size end) noexcept nogil:
    cdef vec divisor = splat(self.divisor)
    cdef Region region
    cdef Block source, output
    cdef Size unit, i, left
    cdef vec total
    for unit in range(begin, end):
        region = region_of(&self.space, &self.blocks, unit)
        source = block_at(&self.source, &self.space, &region, context)
        output = block_at(&self.output, &self.space, &region, context)
        if self.along_rows:
            for i in range(region.rows):
                total = fold_row(self.fold, source.data + i * source.row, region.columns)
                store_first(output.data + i * output.row, total / divisor, 1)
        else:
            for i in range(ceil_div(region.columns, LANES)):
                left = region.columns - i * LANES
                total = fold_vectors(self.fold, source.data + i * LANES, region.rows, source.row, left)
                store_first(output.data + i * LANES, total / divisor, left)
