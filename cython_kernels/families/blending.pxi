# Resampling of doubles along one axis. Each row of the output is a weighted sum of adjacent rows of the source.

include "../simd/items.pxi"

cdef struct Blending:
    Space space
    Blocks blocks
    Operand source  # with no stride between rows
    Operand output
    Size source_row
    Size taps
    Table starts  # Size
    Table weights  # double


cdef inline double blend_one(const double* weights, const double* first, Size step, Size taps) noexcept nogil:
    cdef double term, total = -0.0
    cdef Size tap
    for tap in range(taps):
        term = weights[tap] * first[tap * step]
        total += term if weights[tap] else -0.0
    return total


cdef inline void blend_rows(
    const Blending* self, double* output, const double* source, Region block, Size columns, Size taps
) noexcept nogil:
    cdef const Size* starts = <const Size*>self.starts + block.row
    cdef const double* weights = <const double*>self.weights + block.row * taps
    cdef Size y, x, step = self.source_row, output_row = self.output.row
    for y in range(block.rows):
        for x in range(columns):
            output[y * output_row + x] = blend_one(weights + y * taps, source + starts[y] * step + x, step, taps)


cdef inline void blend_block(
    const Blending* self, double* output, const double* source, Region block, Size taps
) noexcept nogil:
    if block.columns == 1:
        blend_rows(self, output, source, block, 1, taps)
    else:
        blend_rows(self, output, source, block, block.columns, taps)


cdef void blending(const Blending* self, Context* context, Size begin, Size end) noexcept nogil:
    """The usual numbers of taps get loops of their own, which vectorise."""
    cdef Size unit
    for unit in range(begin, end):
        block = region_of(&self.space, &self.blocks, unit)
        output = <double*>start_of(&self.output, &self.space, &block, context)
        source = <double*>start_of(&self.source, &self.space, &block, context)
        if self.taps == 2:
            blend_block(self, output, source, block, 2)
        elif self.taps == 4:
            blend_block(self, output, source, block, 4)
        else:
            blend_block(self, output, source, block, self.taps)


def pack_blending(Blending fields):
    return (<char*>&fields)[:sizeof(fields)]


kernels = {"blending": <size_t>blending}
