# The one strided copy. The output's columns are its innermost axis.

cdef inline void copy_elements(
    const Copy* self, char* output, const char* source, Size rows, Size columns, Size item_size
) noexcept nogil:
    cdef Operand to = self.output
    cdef Operand of = self.source
    cdef Size y, x
    for y in range(rows):
        for x in range(columns):
            memcpy(
                output + (y * to.row + x * to.column) * item_size,
                source + (y * of.row + x * of.column) * item_size,
                item_size,
            )


cdef inline void look_up(
    const Copy* self, char* output, const unsigned char* codes, Size rows, Size columns, Size item_size
) noexcept nogil:
    cdef Operand to = self.output
    cdef Operand of = self.source
    cdef const char* table = <const char*>self.table
    cdef Size y, x, code
    for y in range(rows):
        for x in range(columns):
            code = codes[y * of.row + x * of.column]
            memcpy(output + (y * to.row + x * to.column) * item_size, table + code * item_size, item_size)


cdef inline void transpose_square(vec* square) noexcept nogil:
    """Zipping the two halves moves one bit of the row number into the column number."""
    cdef vec zipped[LANES]
    cdef int bit, i
    for bit in range(4):
        if 1 << bit < LANES:
            for i in range(LANES // 2):
                zipped[2 * i] = zip_low(square[i], square[i + LANES // 2])
                zipped[2 * i + 1] = zip_high(square[i], square[i + LANES // 2])
            for i in range(LANES):
                square[i] = zipped[i]


cdef void transpose(const Copy* self, float* output, const float* source, Size rows, Size columns) noexcept nogil:
    """For a source that is contiguous down its columns."""
    cdef vec square[LANES]
    cdef Size down, across, y, x
    cdef int i
    for down in range(ceil_div(rows, LANES)):
        for across in range(ceil_div(columns, LANES)):
            y, x = down * LANES, across * LANES
            for i in range(LANES):
                square[i] = load_first(source + min(x + i, columns - 1) * self.source.column + y, rows - y, zero())
            transpose_square(square)
            for i in range(LANES):
                if y + i < rows:
                    store_first(output + (y + i) * self.output.row + x, square[i], columns - x)


cdef inline void interleave(float* output, const float* evens, const float* odds, Size count) noexcept nogil:
    cdef vec even, odd
    cdef Size vector, left
    for vector in range(ceil_div(count, LANES)):
        left = count - vector * LANES
        even = load_first(evens + vector * LANES, left, zero())
        odd = load_first(odds + vector * LANES, left, zero())
        store_first(output + 2 * vector * LANES, zip_low(even, odd), 2 * left)
        if 2 * left > LANES:
            store_first(output + (2 * vector + 1) * LANES, zip_high(even, odd), 2 * left - LANES)


cdef void copy(const Copy* self, Context* context, Size begin, Size end) noexcept nogil:
    cdef Size item_size = self.output.encoding.item_size
    cdef Region region
    cdef char* output
    cdef const char* source
    cdef const float* row
    cdef Size unit, y
    for unit in range(begin, end):
        region = region_of(&self.space, &self.blocks, unit)
        output = <char*>locate(&self.output, &self.space, &region, context)
        source = <const char*>locate(&self.source, &self.space, &region, context)
        if self.movement == Movement.TRANSPOSE:
            transpose(self, <float*>output, <const float*>source, region.rows, region.columns)
        elif self.movement == Movement.LOOKUP and item_size == 1:
            look_up(self, output, <const unsigned char*>source, region.rows, region.columns, 1)
        elif self.movement == Movement.LOOKUP:
            look_up(self, output, <const unsigned char*>source, region.rows, region.columns, sizeof(float))
        elif self.movement == Movement.ELEMENTS:
            if item_size == sizeof(float):
                copy_elements(self, output, source, region.rows, region.columns, sizeof(float))
            elif item_size == 1:
                copy_elements(self, output, source, region.rows, region.columns, 1)
            else:
                copy_elements(self, output, source, region.rows, region.columns, item_size)
        else:
            for y in range(region.rows):
                row = <const float*>(source + y * self.source.row * item_size)
                if self.movement == Movement.INTERLEAVE:
                    interleave(<float*>output, row, row + self.gap, region.columns)
                elif item_size == sizeof(float):
                    copy_floats(<float*>output, row, region.columns)
                else:
                    memcpy(output, <const void*>row, region.columns * item_size)
                output += self.output.row * item_size
