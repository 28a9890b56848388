# The one strided copy, and one that pads. The output's columns are its innermost axis.

include "../simd/items.pxi"
include "../simd/transposition.pxi"

cdef extern from "vector/tables.h" nogil:
    void look_up_bytes(uint8_t* output, const uint8_t* codes, const uint8_t* table, Size count)

cdef enum:
    LINE_BYTES = 64
    NARROW_ROWS = 64  # of a few columns, which are copied a column at a time while they stay in the cache
    FEW_COLUMNS = 160  # of a transposition, whose next lines can all wait in L1
    LONG_RUN_BYTES = 8192  # from here on, the C library's copy is the faster
    LONGEST_RUN_BYTES = 262144  # and it gets slower again with runs that exceed L2

cpdef enum Method:
    ELEMENTS
    RUNS  # both are contiguous along rows
    TRANSPOSE  # the source is contiguous down its columns
    INTERLEAVE  # each element of a row stands for `ways` adjacent ones in the output, which lie `gap` apart
    DEINTERLEAVE  # likewise in the source
    LOOKUP  # each byte goes through the table

cdef struct Copying:
    Space space
    Blocks blocks
    Operand source
    Operand output
    Method method
    Size ways
    Size gap
    Table table


cdef inline void copy_spaced(Bits* to, Size to_step, Bits* of, Size of_step, Size count) noexcept nogil:
    cdef Size x
    for x in range(count):
        to[x * to_step] = of[x * of_step]


cdef void copy_elements(const Copying* self, Bits* to, Bits* of, Size rows, Size columns) noexcept nogil:
    """The steps that are singled out move in vectors."""
    cdef Size to_step = self.output.column, of_step = self.source.column
    cdef Size to_row = self.output.row, of_row = self.source.row
    cdef Size y, x, height
    if columns < 4 <= rows:
        for y in range(ceil_div(rows, NARROW_ROWS)):
            height = min(rows - y * NARROW_ROWS, NARROW_ROWS)
            for x in range(columns):
                copy_spaced(to + x * to_step, to_row, of + x * of_step, of_row, height)
            to, of = to + NARROW_ROWS * to_row, of + NARROW_ROWS * of_row
        return
    for y in range(rows):
        if to_step != 1 or columns < 8:
            for x in range(columns // 4):
                copy_spaced(to + 4 * x * to_step, to_step, of + 4 * x * of_step, of_step, 4)
            x = columns // 4 * 4
            copy_spaced(to + x * to_step, to_step, of + x * of_step, of_step, columns % 4)
        elif of_step == 0:
            copy_spaced(to, 1, of, 0, columns)
        elif of_step == -1:
            copy_spaced(to, 1, of, -1, columns)
        elif of_step == 2:
            copy_spaced(to, 1, of, 2, columns)
        else:
            copy_spaced(to, 1, of, of_step, columns)
        to += to_row
        of += of_row


cdef inline void copy_ends(const Copying* self, char* to, char* of, Size rows, Size size, Size end) noexcept nogil:
    """Runs of up to twice `end` bytes, as two moves that may overlap."""
    cdef Size to_row = self.output.row * self.output.encoding.item_size
    cdef Size of_row = self.source.row * self.output.encoding.item_size
    cdef Size y
    for y in range(rows):
        memcpy(to + y * to_row, of + y * of_row, end)
        memcpy(to + y * to_row + size - end, of + y * of_row + size - end, end)


cdef inline void copy_run(char* to, char* of, Size size, Size item_size) noexcept nogil:
    while size > LONGEST_RUN_BYTES:
        memcpy(to, of, LONGEST_RUN_BYTES)
        to, of, size = to + LONGEST_RUN_BYTES, of + LONGEST_RUN_BYTES, size - LONGEST_RUN_BYTES
    if item_size < <Size>sizeof(float) or size >= LONG_RUN_BYTES:
        memcpy(to, of, size)
    else:
        copy_floats(<float*>to, <const float*>of, size // sizeof(float))


cdef void copy_runs(const Copying* self, char* to, char* of, Size rows, Size columns) noexcept nogil:
    cdef Size item_size = self.output.encoding.item_size
    cdef Size y, size = columns * item_size
    if size < 2:
        copy_ends(self, to, of, rows, size, 1)
    elif size <= 4:
        copy_ends(self, to, of, rows, size, 2)
    elif size <= 8:
        copy_ends(self, to, of, rows, size, 4)
    elif size <= 16:
        copy_ends(self, to, of, rows, size, 8)
    elif size <= 32:
        copy_ends(self, to, of, rows, size, 16)
    else:
        for y in range(rows):
            copy_run(to, of, size, item_size)
            to += self.output.row * item_size
            of += self.source.row * item_size


cdef void transpose_words(const Copying* self, float* output, float* source, Size rows, Size columns) noexcept nogil:
    cdef vec square[LANES]
    cdef Size down, across, y, x, ahead
    cdef int i
    for down in range(ceil_div(rows, LANES)):
        for across in range(ceil_div(columns, LANES)):
            y, x = down * LANES, across * LANES
            ahead = 2 * LANES * self.source.column + LANES - 1 if columns > FEW_COLUMNS else 2 * LANES - 1
            for i in range(LANES):
                square[i] = load_first(source + min(x + i, columns - 1) * self.source.column + y, rows - y, zero())
                prefetch(source + (x + i) * self.source.column + y + ahead)
            transpose_square(square)
            for i in range(LANES):
                if y + i < rows:
                    store_first(output + (y + i) * self.output.row + x, square[i], columns - x)


cdef inline void transpose_small_square(Bits* to, Size to_row, Bits* of, Size of_column) noexcept nogil:
    """As `transpose_square`, in rows of 16 bytes."""
    cdef row_of_1 square[16]
    cdef row_of_1 zipped[16]
    cdef int bit, i, side = 16 // sizeof(Bits)
    for i in range(side):
        square[i] = (<row_of_1*>(of + i * of_column))[0]
    for bit in range(4):
        if 1 << bit < side:
            for i in range(side):
                zipped[i] = zip_items(square[i // 2], square[i // 2 + side // 2], sizeof(Bits), i % 2)
            for i in range(side):
                square[i] = zipped[i]
    for i in range(side):
        (<row_of_1*>(to + i * to_row))[0] = square[i]


cdef void transpose(const Copying* self, Bits* to, Bits* of, Size rows, Size columns) noexcept nogil:
    """A band takes whole cache lines of the source. The last squares overlap those before."""
    cdef Size side = 16 // sizeof(Bits), band_rows = LINE_BYTES // sizeof(Bits)
    cdef Size to_row = self.output.row, of_column = self.source.column
    cdef Size band, across, down, y, x
    if Bits is uint32_t:
        transpose_words(self, <float*>to, <float*>of, rows, columns)
    elif min(rows, columns) < side:
        copy_elements(self, to, of, rows, columns)
    else:
        for band in range(ceil_div(rows, band_rows)):
            for across in range(ceil_div(columns, side)):
                for down in range(ceil_div(min(band_rows, rows - band * band_rows), side)):
                    y, x = min(band * band_rows + down * side, rows - side), min(across * side, columns - side)
                    transpose_small_square(to + y * to_row + x, to_row, of + x * of_column + y, of_column)


cdef inline void weave(bint joins, Size ways, Bits* to, Bits* of, Size gap, Size count) noexcept nogil:
    cdef Size x, way
    for x in range(count):
        for way in range(ways):
            if joins:
                to[x * ways + way] = of[way * gap + x]
            else:
                to[way * gap + x] = of[x * ways + way]


cdef inline void weave_rows(const Copying* self, bint joins, Bits* to, Bits* of, Size rows, Size count) noexcept nogil:
    cdef Size y
    for y in range(rows):
        if self.ways == 2:
            weave(joins, 2, to + y * self.output.row, of + y * self.source.row, self.gap, count)
        elif self.ways == 3:
            weave(joins, 3, to + y * self.output.row, of + y * self.source.row, self.gap, count)
        else:
            weave(joins, 4, to + y * self.output.row, of + y * self.source.row, self.gap, count)


cdef inline void look_up(const Copying* self, Bits* output, uint8_t* codes, Size rows, Size columns) noexcept nogil:
    cdef Operand to = self.output, of = self.source
    cdef Bits* table = <Bits*>self.table
    cdef Size y, x
    for y in range(rows):
        if sizeof(Bits) == 1 and to.column == of.column == 1:
            look_up_bytes(<uint8_t*>output + y * to.row, codes + y * of.row, <uint8_t*>table, columns)
            continue
        for x in range(columns):
            output[y * to.row + x * to.column] = table[codes[y * of.row + x * of.column]]


cdef void copy_block(const Copying* self, Bits* to, char* source, Size rows, Size columns) noexcept nogil:
    cdef Bits* of = <Bits*>source
    if self.method == TRANSPOSE:
        transpose(self, to, of, rows, columns)
    elif self.method == INTERLEAVE:
        weave_rows(self, True, to, of, rows, columns)
    elif self.method == DEINTERLEAVE:
        weave_rows(self, False, to, of, rows, columns)
    elif self.method == LOOKUP:
        look_up(self, to, <uint8_t*>source, rows, columns)
    else:
        copy_elements(self, to, of, rows, columns)


cdef void copying(const Copying* self, Context* context, Size begin, Size end) noexcept nogil:
    cdef Size unit, size = self.output.encoding.item_size
    for unit in range(begin, end):
        region = region_of(&self.space, &self.blocks, unit)
        output = start_of(&self.output, &self.space, &region, context)
        source = start_of(&self.source, &self.space, &region, context)
        if self.method == RUNS:
            copy_runs(self, output, source, region.rows, region.columns)
        elif size == 1:
            copy_block(self, <uint8_t*>output, source, region.rows, region.columns)
        elif size == 2:
            copy_block(self, <uint16_t*>output, source, region.rows, region.columns)
        elif size == 4:
            copy_block(self, <uint32_t*>output, source, region.rows, region.columns)
        else:
            copy_block(self, <uint64_t*>output, source, region.rows, region.columns)


# A copy of each plane with a border around it. Blocks hold whole rows.
cdef struct Framing:
    Space space
    Blocks blocks
    Operand source  # with no strides within a plane
    Operand output
    Size before
    Size width
    Table rows  # Size: where each row starts in its plane of the source, or -1 for a row of `fill`
    Table columns  # likewise, for each column
    uint64_t fill


cdef inline void frame_row(const Framing* self, Bits* to, Bits* of, Size first, Size end) noexcept nogil:
    cdef const Size* columns = <const Size*>self.columns
    cdef Size x
    for x in range(first, end):
        to[x] = of[columns[x]] if columns[x] >= 0 else <Bits>self.fill


cdef void frame_block(const Framing* self, Bits* to, char* plane, Region block) noexcept nogil:
    cdef const Size* rows = <const Size*>self.rows + block.row
    cdef Bits fill = <Bits>self.fill
    cdef Size y
    for y in range(block.rows):
        if rows[y] < 0:
            copy_spaced(to, 1, &fill, 0, block.columns)
        else:
            copy_run(<char*>(to + self.before), plane + rows[y] * sizeof(Bits), self.width * sizeof(Bits), sizeof(Bits))
            frame_row(self, to, <Bits*>plane + rows[y], 0, self.before)
            frame_row(self, to, <Bits*>plane + rows[y], self.before + self.width, block.columns)
        to += self.output.row


cdef void framing(const Framing* self, Context* context, Size begin, Size end) noexcept nogil:
    cdef Size unit, size = self.output.encoding.item_size
    for unit in range(begin, end):
        region = region_of(&self.space, &self.blocks, unit)
        output = start_of(&self.output, &self.space, &region, context)
        plane = start_of(&self.source, &self.space, &region, context)
        if size == 1:
            frame_block(self, <uint8_t*>output, plane, region)
        elif size == 2:
            frame_block(self, <uint16_t*>output, plane, region)
        elif size == 4:
            frame_block(self, <uint32_t*>output, plane, region)
        else:
            frame_block(self, <uint64_t*>output, plane, region)


def pack_framing(Framing fields):
    return (<char*>&fields)[:sizeof(fields)]


def pack_copying(Copying fields):
    return (<char*>&fields)[:sizeof(fields)]


kernels = {"copying": <size_t>copying, "framing": <size_t>framing}
