# Resampling down the rows of a plane and across them, through lines of floats that stay in L1.
# No product is fused with a sum, so that integers come out as the reference's do.

from libc.string cimport memcpy

from graphdsl.cython_kernels.arguments cimport *

include "../simd/vector.pxi"
include "../simd/spaces.pxi"
include "../simd/images.pxi"

cdef enum:
    UNROLLED = 4

cdef struct Elements:
    Size size  # 4 for floats
    int low
    int high

cdef struct Pass:
    Size taps
    Table starts  # int32
    Table weights

cdef struct Span:
    int start
    int count

# A block's columns are a strip of the output's rows, and read a Span of the source's.
cdef struct Resampling:
    Space space
    Blocks blocks
    Operand source  # with no strides within a plane
    Operand output  # likewise
    Elements source_type
    Elements output_type
    Size source_row
    Size followed_rows  # how many of the source's rows have enough of their plane after them
    Size output_row
    Size channels  # a pixel's adjacent elements
    Size output_pixel
    Table spans
    bint down_first
    Pass down
    Pass across  # with no taps, it is left out
    # With `windows`, `across` has a start for each vector of a row, and a vector of weights for each of its taps. Lanes
    # lie at `offsets` bytes from it, within so many vectors. Without, it has a start and weights for each pixel.
    Size windows
    Table offsets  # int32
    Size line  # how many floats a line of scratch memory holds

cdef struct Row:
    const char* data
    Elements type
    Size ahead  # how many bytes on to prefetch

# The rows that add up to one.
cdef struct Terms:
    Size count
    const char** rows
    float* weights


cdef inline vec as_floats(ivec bits, int low) noexcept nogil:
    """Flipping the sign bit, which is -low, makes a signed integer count from its lowest value."""
    return to_floats((bits ^ -low) + low)


cdef inline vec read(const char* row, Size x, Size count, Size size, int low) noexcept nogil:
    if size == 4:
        return load_first(<const float*>row + x, count, zero())
    return as_floats(load_bytes(row + x, count) if size == 1 else load_unsigned_words(row + 2 * x, count), low)


cdef inline void write(char* row, Size x, Size count, vec value, Size size, Elements type) noexcept nogil:
    cdef ivec whole = bits_of(clamp(value, splat(type.low), splat(type.high)) + splat(ROUNDER))
    if size == 4:
        store_first(<float*>row + x, value, count)
    elif size == 2:
        store_halves(row + 2 * x, whole, count)
    else:
        store_bytes(row + x, whole, count)


cdef inline void blend_run(
    char* output, Terms terms, Size first, Size count, Elements type, Size read_size, Size written_size
) noexcept nogil:
    """`count` elements, from `first` in each row. Either the rows or the output are floats, and the other is `type`."""
    cdef vec totals[UNROLLED]
    cdef vec total
    cdef Size x = 0, term
    cdef int i
    while x + UNROLLED * LANES <= count:
        for i in range(UNROLLED):
            totals[i] = splat(terms.weights[0]) * read(terms.rows[0], first + x + i * LANES, LANES, read_size, type.low)
        for term in range(1, terms.count):
            for i in range(UNROLLED):
                totals[i] += splat(terms.weights[term]) * read(
                    terms.rows[term], first + x + i * LANES, LANES, read_size, type.low
                )
        for i in range(UNROLLED):
            write(output, x + i * LANES, LANES, totals[i], written_size, type)
        x += UNROLLED * LANES
    while x < count:
        total = splat(terms.weights[0]) * read(terms.rows[0], first + x, count - x, read_size, type.low)
        for term in range(1, terms.count):
            total += splat(terms.weights[term]) * read(terms.rows[term], first + x, count - x, read_size, type.low)
        write(output, x, count - x, total, written_size, type)
        x += LANES


cdef void blend_into_line(float* line, Terms terms, Size count, Elements type) noexcept nogil:
    if type.size == 4:
        blend_run(<char*>line, terms, 0, count, type, 4, 4)
    elif type.size == 2:
        blend_run(<char*>line, terms, 0, count, type, 2, 4)
    elif type.low:
        blend_run(<char*>line, terms, 0, count, type, 1, 4)
    else:
        type.low = 0  # as a constant, it costs nothing
        blend_run(<char*>line, terms, 0, count, type, 1, 4)


cdef void blend_into_output(const Resampling* self, char* output, Terms terms, Size count) noexcept nogil:
    cdef Elements type = self.output_type
    cdef Size run = count if self.output_pixel == self.channels else self.channels
    cdef Size first = 0
    while first < count:
        if type.size == 4:
            blend_run(output, terms, first, run, type, 4, 4)
        elif type.size == 2:
            blend_run(output, terms, first, run, type, 4, 2)
        else:
            blend_run(output, terms, first, run, type, 4, 1)
        first += run
        output += self.output_pixel * type.size


cdef inline void across_windows(
    const Resampling* self, float* output, Row row, Size column, Size count, bint packed, Size taps, Size windows
) noexcept nogil:
    """Picks each lane's 32-bit word from vectors of the row as it is stored, and a `packed` integer from that."""
    cdef const int* starts = <const int*>self.across.starts + column // LANES
    cdef const int* offsets = <const int*>self.offsets + column
    cdef const float* weights = <const float*>self.across.weights + column * taps
    cdef Size pixel = self.channels * row.type.size, vector, tap, window
    cdef int low = row.type.low, mask = row.type.high - row.type.low
    cdef const char* source
    cdef ivec offset
    cdef vec total, value
    for vector in range(ceil_div(count, LANES)):
        source, offset = row.data + starts[vector] * row.type.size, load_ints(offsets + vector * LANES)
        total = splat(-0.0)
        for window in range(0 if packed else windows):
            prefetch_far(source + row.ahead + window * sizeof(vec))
        for tap in range(taps):
            value = pick(load(<const float*>source), offset >> 2)
            for window in range(1, windows):
                value = pick_from(value, load(<const float*>source + window * LANES), offset >> 2, window * LANES)
            if packed:
                value = as_floats(bits_of(value) >> ((offset & 3) << 3) & mask, low)
            total = add_product(total, load(weights + (vector * taps + tap) * LANES), value)
            source += pixel
        store(output + vector * LANES, total)


cdef inline void across_with_taps(
    const Resampling* self, float* output, Row row, Size column, Size count, bint packed, Size taps
) noexcept nogil:
    if self.windows == 1:
        across_windows(self, output, row, column, count, packed, taps, 1)
    elif self.windows == 2:
        across_windows(self, output, row, column, count, packed, taps, 2)
    elif self.windows == 3:
        across_windows(self, output, row, column, count, packed, taps, 3)
    else:
        across_windows(self, output, row, column, count, packed, taps, self.windows)


cdef inline void across_narrow_pixels(
    const Resampling* self, float* output, Row row, Size column, Size count, bint packed
) noexcept nogil:
    if self.across.taps == 1:
        across_with_taps(self, output, row, column, count, packed, 1)
    elif self.across.taps == 2:
        across_with_taps(self, output, row, column, count, packed, 2)
    elif self.across.taps == 4:
        across_with_taps(self, output, row, column, count, packed, 4)
    else:
        across_with_taps(self, output, row, column, count, packed, self.across.taps)


cdef void across(const Resampling* self, float* output, Row row, Size column, Size count, Terms terms) noexcept nogil:
    """`terms` is free to use."""
    cdef Size channels = self.channels, pixel
    if not self.windows:
        for pixel in range(column // channels, (column + count) // channels):
            list_terms(&terms, &self.across, pixel, row.data, channels * row.type.size)
            if row.type.size == 4:
                blend_run(<char*>output, terms, 0, channels, row.type, 4, 4)
            else:
                blend_into_line(output, terms, channels, row.type)
            output += channels
    elif row.type.size == 4:
        across_narrow_pixels(self, output, row, column, count, False)
    else:
        across_narrow_pixels(self, output, row, column, count, True)


cdef inline void list_terms(Terms* terms, const Pass* along, Size index, const char* first, Size stride) noexcept nogil:
    """What output `index` reads, of rows `stride` bytes apart. If all its weights are zero, that is the last."""
    cdef const float* weights = <const float*>along.weights + index * along.taps
    cdef const char* row = first + (<const int*>along.starts)[index] * stride
    cdef Size tap
    terms.count = 0
    for tap in range(along.taps):
        terms.rows[terms.count], terms.weights[terms.count] = row + tap * stride, weights[tap]
        terms.count += weights[tap] != 0
    terms.count = max(terms.count, 1)


# The scratch memory of one block.
cdef struct Workspace:
    Terms down
    Terms across
    Size* held  # which row of the source each of `rows` was made from
    float* line  # of the source
    float* rows  # lines of the output, one for each tap down


cdef inline Workspace workspace(const Resampling* self, Context* context) noexcept nogil:
    cdef Workspace work
    work.line = <float*>context.scratch
    work.rows = work.line + self.line
    work.held = <Size*>(work.rows + self.line * (1 if self.down_first else self.down.taps))
    work.down.rows = <const char**>(work.held + self.down.taps)
    work.across.rows = work.down.rows + self.down.taps
    work.down.weights = <float*>(work.across.rows + self.across.taps)
    work.across.weights = work.down.weights + self.down.taps
    return work


cdef inline void down_then_across(
    const Resampling* self, Workspace work, const Region* region, Span span, const char* source, char* output
) noexcept nogil:
    cdef Row blended = Row(<const char*>(work.line - span.start), Elements(sizeof(float), 0, 0), 0)
    cdef const char* finished = <const char*>(work.rows if self.across.taps else work.line)
    cdef Size size = self.source_type.size, y
    cdef float one = 1
    for y in range(region.row, region.row + region.rows):
        list_terms(&work.down, &self.down, y, source + span.start * size, self.source_row * size)
        blend_into_line(work.line, work.down, span.count, self.source_type)
        if self.across.taps:
            across(self, work.rows, blended, region.column, region.columns, work.across)
        blend_into_output(self, output, Terms(1, &finished, &one), region.columns)
        output += self.output_row * self.output_type.size


cdef inline Row readable(
    const Resampling* self, Workspace work, Span span, const char* plane, Size y, Size step
) noexcept nogil:
    """Windows reach beyond a row's end, so the last rows of a plane are read from a copy."""
    cdef Size size = self.source_type.size
    cdef const char* row = plane + y * self.source_row * size
    if y < self.followed_rows:
        return Row(row, self.source_type, step * self.source_row * size)
    memcpy(work.line, row + span.start * size, span.count * size)
    return Row(<const char*>work.line - span.start * size, self.source_type, 0)


cdef inline void across_then_down(
    const Resampling* self, Workspace work, const Region* region, Span span, const char* source, char* output
) noexcept nogil:
    """The lines take turns to hold the source's rows, each of which may serve several rows of the output."""
    cdef const int* starts = <const int*>self.down.starts
    cdef Size taps = self.down.taps, y, term, row, turn, step
    cdef float* line
    cdef Row read_row
    for turn in range(taps):
        work.held[turn] = -1
    for y in range(region.row, region.row + region.rows):
        list_terms(&work.down, &self.down, y, NULL, 1)
        step = max(1, starts[min(y + 1, self.space.rows - 1)] - starts[y])
        for term in range(work.down.count):
            row = <Size>work.down.rows[term]
            turn = <unsigned int>row % <unsigned int>taps
            line = work.rows + turn * self.line
            if work.held[turn] != row:
                work.held[turn] = row
                read_row = readable(self, work, span, source, row, step)
                across(self, line, read_row, region.column, region.columns, work.across)
            work.down.rows[term] = <const char*>line
        blend_into_output(self, output, work.down, region.columns)
        output += self.output_row * self.output_type.size


cdef void resample(const Resampling* self, Context* context, Size begin, Size end) noexcept nogil:
    cdef Workspace work = workspace(self, context)
    cdef Region region
    cdef Span span
    cdef const char* source
    cdef char* output
    cdef Size unit, column
    for unit in range(begin, end):
        region = region_of(&self.space, &self.blocks, unit)
        span = (<const Span*>self.spans)[region.column // self.blocks.columns]
        column = region.column // self.channels * self.output_pixel + region.column % self.channels
        source = <const char*>locate(&self.source, &self.space, &region, context)
        output = <char*>locate(&self.output, &self.space, &region, context)
        output += (region.row * self.output_row + column) * self.output_type.size
        if self.down_first:
            down_then_across(self, work, &region, span, source, output)
        else:
            across_then_down(self, work, &region, span, source, output)


def pack_resample(Resampling fields):
    return (<char*>&fields)[:sizeof(fields)]


kernels = {"resample": <size_t>resample}
