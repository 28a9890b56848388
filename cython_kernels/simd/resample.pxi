# Linear resampling between the rows of a matrix, or along them.

cdef inline void blend_rows(
    float* output, const float* lower, const float* upper, float weight, Size count
) noexcept nogil:
    cdef Size vector, x
    cdef vec below, above
    if weight == 0:
        copy_floats(output, lower, count)
        return
    for vector in range(ceil_div(count, LANES)):
        x = vector * LANES
        below, above = load_first(lower + x, count - x, zero()), load_first(upper + x, count - x, zero())
        store_first(output + x, fma(above, splat(weight), below * splat(1 - weight)), count - x)


cdef void resample(const Resample* self, Context* context, Size begin, Size end) noexcept nogil:
    """The source has no stride on the resampled axis: `lower` and `upper` are offsets along it."""
    cdef const Size* lower = <const Size*>self.lower
    cdef const Size* upper = <const Size*>self.upper
    cdef const float* weights = <const float*>self.weights
    cdef Region region
    cdef Block source, output
    cdef Size unit, y, x, at
    cdef float below, above, one = 1
    for unit in range(begin, end):
        region = region_of(&self.space, &self.blocks, unit)
        source = block_at(&self.source, &self.space, &region, context)
        output = block_at(&self.output, &self.space, &region, context)
        for y in range(region.rows):
            if self.along_rows:
                for x in range(region.columns):
                    at = region.column + x
                    below, above = source.data[lower[at]], source.data[upper[at]]
                    output.data[x] = below * (one - weights[at]) + above * weights[at] if weights[at] else below
            else:
                at = region.row + y
                blend_rows(output.data, source.data + lower[at], source.data + upper[at], weights[at], region.columns)
            source.data += source.row
            output.data += output.row
