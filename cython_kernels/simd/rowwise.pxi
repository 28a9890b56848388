# Softmax and layer normalisation of contiguous rows.

cdef inline void shift_row(float* output, const float* row, Size count, vec shift, bint exponentiate) noexcept nogil:
    cdef Size vector, left
    cdef vec value
    for vector in range(ceil_div(count, LANES)):
        left = count - vector * LANES
        value = load_first(row + vector * LANES, left, shift) - shift
        store_first(output + vector * LANES, exp(value) if exponentiate else value, left)


cdef inline void scale_row(float* row, Size count, vec scale) noexcept nogil:
    cdef Size vector, left
    for vector in range(ceil_div(count, LANES)):
        left = count - vector * LANES
        store_first(row + vector * LANES, load_first(row + vector * LANES, left, zero()) * scale, left)


cdef inline void normalize_row(float* output, const float* row, Size count, float epsilon) noexcept nogil:
    cdef vec length = splat(count)
    shift_row(output, row, count, fold_row(Fold.SUM, row, count) / length, False)
    # Far from zero, the mean is rounded by more than a small spread can bear. What is left of it is not.
    shift_row(output, output, count, fold_row(Fold.SUM, output, count) / length, False)
    cdef vec variance = fold_row(Fold.SUM_OF_SQUARES, output, count) / length
    scale_row(output, count, splat(1) / square_root(variance + splat(epsilon)))


cdef inline void softmax_row(float* output, const float* row, Size count) noexcept nogil:
    shift_row(output, row, count, fold_row(Fold.LARGEST, row, count), True)
    scale_row(output, count, splat(1) / fold_row(Fold.SUM, output, count))


cdef inline void each_row(const Rowwise* self, Context* context, Size begin, Size end, bint is_softmax) noexcept nogil:
    cdef const Space* space = &self.epilogue.space
    cdef Region region
    cdef Block source, output
    cdef Size unit, y
    for unit in range(begin, end):
        region = region_of(space, &self.blocks, unit)
        source = block_at(&self.source, space, &region, context)
        output = block_at(&self.output, space, &region, context)
        for y in range(region.rows):
            if is_softmax:
                softmax_row(output.data + y * output.row, source.data + y * source.row, region.columns)
            else:
                normalize_row(output.data + y * output.row, source.data + y * source.row, region.columns, self.epsilon)
        if self.epilogue.instruction_count:
            run_program(&self.epilogue, context, region, &self.output, &self.output)


cdef void softmax(const Rowwise* self, Context* context, Size begin, Size end) noexcept nogil:
    each_row(self, context, begin, end, True)


cdef void normalize(const Rowwise* self, Context* context, Size begin, Size end) noexcept nogil:
    each_row(self, context, begin, end, False)
