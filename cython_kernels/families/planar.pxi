# Depthwise convolution and pooling on planes, with vectors along their rows.
# Each result is made by the same operations as in simd/channelwise.pxi, so the layout changes no bit.

from libc.math cimport INFINITY

from graphdsl.cython_kernels.arguments cimport *

include "../simd/vector.pxi"
include "../simd/spaces.pxi"
include "../simd/images.pxi"

cdef enum:
    GROUP = 8  # vectors that are folded together, to hide the latency of each
    LARGEST_STRIDE = 4
    LARGEST_SQUARE = 5

cdef struct Taps:
    Size count
    Table offsets  # Size

# A block's input is staged with its padding. Each row becomes `stride` runs of every stride-th pixel, `run` floats
# long, so that whatever the stride, a tap of adjacent outputs reads adjacent floats.
cdef struct Planar:
    Space space
    Blocks blocks
    Operand source  # with no strides within a plane
    Operand output
    Size size[2]
    Size source_row
    Size stride[2]
    Size pads[2]
    Size extent  # how many rows a window spans
    Size run
    Fold fold
    Taps along_rows  # if there are any, each staged row is folded by them first
    Taps taps
    int square  # their number along each axis if they are a square that moves down by one or two rows, or else 0
    Size channels
    Table weights  # for each channel, the bias and then each tap
    Table row_scales
    Table column_scales
    float low
    float high

cdef struct Sheet:
    float* data
    Size row

# Fetches what follows a block in the source, which is usually the next block, a few lines with each group.
cdef struct Lookahead:
    const float* next
    Size vectors

# One pass over a block. Kernels take it by value, so that no store can be thought to change it.
cdef struct Pass:
    Sheet source
    Sheet output
    Size rows
    Size columns
    Size taps
    const Size* offsets
    const float* weights
    const float* row_scales
    const float* column_scales
    Lookahead* lookahead
    float low
    float high


cdef inline vec load_padded(const float* row, Size x, Size width, vec fill, bint may_overreach) noexcept nogil:
    if may_overreach:
        return if_below(lane_numbers() + <int>x, width, load(row + x), fill)
    if not -LANES < x < width:
        return fill
    if x >= 0:
        return load_first(row + x, width - x, fill)
    return pick_from(fill, load_first(row, width, fill), lane_numbers() + <int>x, 0)


cdef inline void stage_row(
    float* staged, const float* row, Size left, Size width, vec fill, Size run, int stride, bint may_overreach
) noexcept nogil:
    cdef vec windows[LARGEST_STRIDE]
    cdef vec value
    cdef ivec index
    cdef Size vector
    cdef int phase, i
    for vector in range(run // LANES):
        for i in range(stride):
            windows[i] = load_padded(row, left + (vector * stride + i) * LANES, width, fill, may_overreach)
        for phase in range(stride):
            index = lane_numbers() * stride + phase
            value = pick(windows[0], index) if stride > 1 else windows[0]
            for i in range(1, stride):
                value = pick_from(value, windows[i], index, i * LANES)
            store(staged + phase * run + vector * LANES, value)


cdef inline void stage(const Planar* self, Context* context, Region block, Size rows, int stride) noexcept nogil:
    """Beyond the ends of most rows lie others, so that vectors can be loaded whole."""
    cdef Size top = block.row * self.stride[0] - self.pads[0], left = block.column * stride - self.pads[1]
    cdef Size height = self.size[0], width = self.size[1], source_row = self.source_row, run = self.run
    cdef Size last_start = (height - 1) * source_row + width - stride * run, y, i
    cdef const float* plane = locate(&self.source, &self.space, &block, context)
    cdef float* staged = <float*>context.scratch
    cdef vec fill = splat(-INFINITY if self.fold == Fold.LARGEST else 0)
    for y in range(top, top + rows):
        if not 0 <= y < height:
            for i in range(stride * run // LANES):
                store(staged + i * LANES, fill)
        elif 0 <= y * source_row + left <= last_start:
            stage_row(staged, plane + y * source_row, left, width, fill, run, stride, True)
        else:
            stage_row(staged, plane + y * source_row, left, width, fill, run, stride, False)
        staged += stride * run


cdef inline void start_group(Pass work, vec* totals, Fold fold) noexcept nogil:
    cdef int i
    for i in range(GROUP):
        totals[i] = splat(work.weights[0] if fold == Fold.WEIGHTED_SUM else -INFINITY if fold == Fold.LARGEST else 0)


cdef inline vec fold_in(Fold fold, vec total, vec value, vec weight) noexcept nogil:
    if fold == Fold.WEIGHTED_SUM:
        return fma_into(total, value, weight)
    return maximum(total, value) if fold == Fold.LARGEST else total + value


cdef inline void store_group(Pass work, vec* totals, Size y, Size x, Fold fold, bint down) noexcept nogil:
    cdef float* output = work.output.data + y * work.output.row + x
    cdef Size count = work.rows - y if down else ceil_div(work.columns - x, LANES), left = work.columns - x
    cdef int i
    for i in range(GROUP):
        need_now(totals[i])
    for i in range(work.lookahead.vectors):
        prefetch_far(work.lookahead.next + i * LANES)
    work.lookahead.next += work.lookahead.vectors * LANES
    for i in range(GROUP):
        if i == count:
            return
        if fold == Fold.SUM:
            totals[i] *= splat(work.row_scales[y + i * down]) * load(work.column_scales + x + i * LANES * (not down))
        store_first(output, clamp(totals[i], splat(work.low), splat(work.high)), left)
        output += work.output.row if down else LANES
        left -= 0 if down else LANES


cdef inline void fold_group(Pass work, Size y, Size x, Fold fold, bint down) noexcept nogil:
    """A group of vectors from (y, x) on, down a column or along a row. It may read beyond the block."""
    cdef const float* first = work.source.data + y * work.source.row + x
    cdef vec totals[GROUP]
    cdef vec value, weight
    cdef Size tap
    cdef int i
    start_group(work, totals, fold)
    for tap in range(work.taps):
        weight = splat(work.weights[1 + tap] if fold == Fold.WEIGHTED_SUM else 0)
        for i in range(GROUP):
            value = load(first + work.offsets[tap] + i * (work.source.row if down else LANES))
            totals[i] = fold_in(fold, totals[i], value, weight)
    store_group(work, totals, y, x, fold, down)


cdef inline void slide_group(Pass work, Size y, Size x) noexcept nogil:
    """For many adjacent taps. Half the vectors load across cache lines, and half shift lanes, on other pipes."""
    cdef const float* first = work.source.data + y * work.source.row + x
    cdef vec totals[GROUP]
    cdef vec aligned[GROUP]
    cdef vec value, weight
    cdef ivec index
    cdef Size part, tap
    cdef int i
    start_group(work, totals, Fold.WEIGHTED_SUM)
    for part in range(ceil_div(work.taps, LANES)):
        for i in range(GROUP // 2 + 1):
            aligned[i] = load(first + (part + i) * LANES)
        index = lane_numbers()
        for tap in range(part * LANES, min(work.taps, (part + 1) * LANES)):
            weight = splat(work.weights[1 + tap])
            for i in range(GROUP):
                if i < GROUP // 2:
                    value = pick_of_two(aligned[i], aligned[i + 1], index)
                else:
                    value = load(first + i * LANES + tap)
                totals[i] = fma_into(totals[i], value, weight)
            index += 1
    store_group(work, totals, y, x, Fold.WEIGHTED_SUM, False)


cdef inline void fold_any_windows(Pass work, Fold fold) noexcept nogil:
    cdef Size vectors = ceil_div(work.columns, LANES), y, x
    cdef bint adjacent = True
    for x in range(work.taps):
        adjacent &= work.offsets[x] == x
    if work.rows * ceil_div(vectors, GROUP) < ceil_div(work.rows, GROUP) * vectors:
        for y in range(work.rows):
            for x in range(ceil_div(vectors, GROUP)):
                if LANES == 16 and fold == Fold.WEIGHTED_SUM and adjacent:
                    slide_group(work, y, x * GROUP * LANES)
                else:
                    fold_group(work, y, x * GROUP * LANES, fold, False)
    else:
        for y in range(ceil_div(work.rows, GROUP)):
            for x in range(vectors):
                fold_group(work, y * GROUP, x * LANES, fold, True)


cdef inline void fold_square_windows(Pass work, Fold fold, int size, int stride) noexcept nogil:
    """With the window's size fixed, each vector is loaded once for all the rows that it meets.

    With a stride it meets too few to hide their latency, so the group's halves advance together.
    """
    cdef vec weights[LARGEST_SQUARE * LARGEST_SQUARE]
    cdef Size offsets[LARGEST_SQUARE]
    cdef vec totals[GROUP]
    cdef vec value
    cdef const float* line
    cdef Size y, x
    cdef int row, column, part, i, ky, height = GROUP // stride
    for i in range(size * size):
        weights[i] = splat(work.weights[1 + i] if fold == Fold.WEIGHTED_SUM else 0)
    for column in range(size):
        offsets[column] = work.offsets[column]
    for y in range(ceil_div(work.rows, GROUP)):
        for x in range(ceil_div(work.columns, LANES)):
            line = work.source.data + y * GROUP * work.source.row + x * LANES
            start_group(work, totals, fold)
            for row in range((height - 1) * stride + size):
                for column in range(size):
                    for part in range(stride):
                        value = load(line + part * height * work.source.row + offsets[column])
                        need_now(value)
                        for i in range(part * height, (part + 1) * height):
                            ky = row - i % height * stride
                            if 0 <= ky < size:
                                totals[i] = fold_in(fold, totals[i], value, weights[ky * size + column])
                line += work.source.row // stride
            store_group(work, totals, y * GROUP, x * LANES, fold, True)


cdef inline void fold_windows(Pass work, Fold fold, int square, Size stride) noexcept nogil:
    if square == 3 and stride == 1:
        fold_square_windows(work, fold, 3, 1)
    elif square == 3:
        fold_square_windows(work, fold, 3, 2)
    elif square == 5 and fold != Fold.LARGEST and stride == 1:
        fold_square_windows(work, fold, 5, 1)
    elif square == 5 and fold == Fold.WEIGHTED_SUM:
        fold_square_windows(work, fold, 5, 2)
    else:
        fold_any_windows(work, fold)


cdef void fold_block(
    const Planar* self, Region block, Taps taps, Sheet source, Sheet output, Lookahead lookahead
) noexcept nogil:
    cdef Pass work = Pass(
        source, output, block.rows, block.columns, taps.count, <const Size*>taps.offsets,
        <const float*>self.weights + block.plane % self.channels * (1 + taps.count),
        <const float*>self.row_scales + block.row, <const float*>self.column_scales + block.column, &lookahead,
        self.low, self.high,
    )
    if self.fold == Fold.WEIGHTED_SUM:
        fold_windows(work, Fold.WEIGHTED_SUM, self.square, self.stride[0])
    elif self.fold == Fold.LARGEST:
        fold_windows(work, Fold.LARGEST, self.square, self.stride[0])
    else:
        fold_windows(work, Fold.SUM, self.square, self.stride[0])


cdef inline Lookahead after(const Planar* self, Context* context, Region block) noexcept nogil:
    cdef Size last_row = min((block.row + block.rows) * self.stride[0], self.size[0]) - 1
    cdef Size end = min((block.column + block.columns) * self.stride[1], self.size[1])
    cdef const float* plane = locate(&self.source, &self.space, &block, context)
    return Lookahead(plane + last_row * self.source_row + end, GROUP * self.stride[0] * self.stride[1])


cdef void planar(const Planar* self, Context* context, Size begin, Size end) noexcept nogil:
    cdef Sheet staged = Sheet(<float*>context.scratch, self.stride[1] * self.run)
    cdef Sheet strided, output
    cdef Region block
    cdef Size unit, rows
    for unit in range(begin, end):
        block = region_of(&self.space, &self.blocks, unit)
        rows = (block.rows - 1) * self.stride[0] + self.extent
        if self.stride[1] == 1:
            stage(self, context, block, rows, 1)
        elif self.stride[1] == 2:
            stage(self, context, block, rows, 2)
        elif self.stride[1] == 3:
            stage(self, context, block, rows, 3)
        else:
            stage(self, context, block, rows, LARGEST_STRIDE)
        if self.along_rows.count:  # in place, as a tap reads nothing before its own output
            fold_block(self, Region(0, 0, 0, rows, block.columns), self.along_rows, staged, staged, Lookahead(NULL, 0))
        output = Sheet(locate(&self.output, &self.space, &block, context), self.output.row)
        strided = Sheet(staged.data, self.stride[0] * staged.row)
        fold_block(self, block, self.taps, strided, output, after(self, context, block))


def pack_planar(Planar fields):
    return (<char*>&fields)[:sizeof(fields)]


group, largest_stride = GROUP, LARGEST_STRIDE
kernels = {"planar": <size_t>planar}
