# Products of two tensors. A unit is a block of the output; the right operand is packed into panels as it is needed.
# Doubles are addressed as pairs of floats, so adjacent columns of `b` and of the output count twice.

include "../simd/matrices.pxi"

cdef enum:
    TOGETHER = 4  # rows of `b` that a vector's product adds at a time
    SHALLOW = 16  # up to this depth, all the rows of `a` stay in the cache
    DOTS = 4  # columns of `b` that are taken at a time, with up to as many rows of `a`
    LONGEST_SUM = 256  # vectors; longer ones are taken in parts, which keeps rounding errors small

cdef struct MatMul:
    Table tiles
    bint on_doubles
    Space space  # of the output
    Blocks blocks
    Size depth
    Size depth_block
    Operand a
    Operand b
    Operand output


cdef void multiply_double_tiles(Tile* tile, Size count, int height, int vectors) noexcept nogil:
    multiply_tiles_of(tile, count, height, vectors, DOUBLE)


cdef inline Region block_of(const MatMul* self, Size unit) noexcept nogil:
    """The blocks of one column are adjacent units, as they share their panels."""
    if self.blocks.rows >= self.space.rows and self.blocks.columns >= self.space.columns:
        return Region(unit, 0, 0, self.space.rows, self.space.columns)  # small matrices would notice the divisions
    cdef Size down = ceil_div(self.space.rows, self.blocks.rows)
    cdef Size across = ceil_div(self.space.columns, self.blocks.columns)
    cdef Size row = unit % down * self.blocks.rows
    cdef Size column = unit // down % across * self.blocks.columns
    cdef Size rows = min(self.blocks.rows, self.space.rows - row)
    return Region(unit // down // across, row, column, rows, min(self.blocks.columns, self.space.columns - column))


cdef inline bint needs_panels(const MatMul* self, Context* context, Size unit) noexcept nogil:
    cdef Size column = unit // ceil_div(self.space.rows, self.blocks.rows)
    cdef bint are_there = context.staged == column and self.depth_block >= self.depth
    context.staged = column
    return not are_there


cdef void pack_panels(const MatMul* self, float* panels, const float* b, Size depth, Size columns) noexcept nogil:
    cdef Size panel, k, v, x, width
    cdef vec values
    for panel in range(count_panels(columns)):
        x = panel_start(columns, panel)
        width = panel_start(columns, panel + 1) - x
        if self.b.column != 1:
            pack_transposed(panels + x * depth, Matrix(<float*>b + x * self.b.column, self.b.column), depth, width)
            continue
        for k in range(depth):
            for v in range(ceil_div(width, LANES)):
                prefetch(b + (k + 8) * self.b.row + x + v * LANES)
                values = load_first(b + k * self.b.row + x + v * LANES, width - v * LANES, zero())
                store(panels + x * depth + k * whole_vectors(width) + v * LANES, values)


cdef void matmul(const MatMul* self, Context* context, Size begin, Size end) noexcept nogil:
    cdef float* panels = <float*>context.scratch
    cdef Region block
    cdef Matrix a, b, output, part
    cdef Size unit, run, band, panel, k, y, x, depth, height
    for unit in range(begin, end):
        block = block_of(self, unit)
        height = even_part(block.rows, BAND_ROWS) if self.depth > SHALLOW else block.rows
        output = matrix_at(&self.output, &self.space, block.plane, block.row, block.column, context)
        for run in range(ceil_div(self.depth, self.depth_block)):
            k = run * self.depth_block
            depth = min(self.depth_block, self.depth - k)
            a = matrix_at(&self.a, &self.space, block.plane, block.row, k, context)
            if needs_panels(self, context, unit):
                b = matrix_at(&self.b, &self.space, block.plane, k, block.column, context)
                pack_panels(self, panels, b.data, depth, block.columns)
            for band in range(ceil_div(block.rows, height)):
                for panel in range(count_panels(block.columns)):
                    y, x = band * height, panel_start(block.columns, panel)
                    part = from_corner(output, y, x)
                    multiply_panel(
                        self.tiles, part, from_corner(a, y, 0), min(height, block.rows - y), depth, panels + x * depth,
                        panel_start(block.columns, panel + 1) - x, zeros, part if k else NOTHING,
                    )


cdef inline vec fma_as(Product product, vec a, vec b, vec c) noexcept nogil:
    return fma_doubles(a, b, c) if product == DOUBLE else fma(a, b, c)


cdef inline double sum_of_doubles(vec x) noexcept nogil:
    cdef double lanes[LANES]
    cdef double total = 0
    cdef int i
    store(<float*>lanes, x)
    for i in range(LANES // 2):
        total += lanes[i]
    return total


cdef inline void add_products(
    vec* sums, Matrix a, Matrix columns, Size k, Size left, int rows, int count, Product product
) noexcept nogil:
    cdef vec factors, values
    cdef int i, y
    for i in range(count):
        factors = load_first(columns.data + i * columns.row + k, left, zero())
        if rows > 1:
            prefetch(columns.data + (i + 2 * count) * columns.row + k)
        for y in range(rows):
            values = load_first(a.data + y * a.row + k, left, zero())
            sums[y * count + i] = fma_as(product, factors, values, sums[y * count + i])


cdef inline void dot_columns(
    const MatMul* self, Matrix output, Matrix a, Matrix columns, int rows, int count, Product product
) noexcept nogil:
    cdef vec totals[DOTS * DOTS]
    cdef vec sums[DOTS * DOTS]
    cdef Size whole = self.depth * words_of(product) // LANES, rest = self.depth * words_of(product) % LANES
    cdef Size part, v
    cdef float* place
    cdef int i
    for i in range(rows * count):
        totals[i] = zero()
    if rest:
        add_products(totals, a, columns, whole * LANES, rest, rows, count, product)
    for part in range(ceil_div(whole, LONGEST_SUM)):
        for i in range(rows * count):
            sums[i] = zero()
        for v in range(part * LONGEST_SUM, min(whole, (part + 1) * LONGEST_SUM)):
            add_products(sums, a, columns, v * LANES, LANES, rows, count, product)
        for i in range(rows * count):
            totals[i] = add_as(product, totals[i], sums[i])
    for i in range(rows * count):
        place = output.data + i // count * output.row + i % count * self.output.column
        if product == DOUBLE:
            (<double*>place)[0] = sum_of_doubles(totals[i])
        else:
            store_first(place, lane_sum(totals[i]), 1)


cdef inline void dot_block(
    const MatMul* self, Matrix output, Matrix a, Matrix b, Size count, int rows, Product product
) noexcept nogil:
    cdef Matrix columns = Matrix(b.data, self.b.column)
    cdef Size _step
    for _step in range(count // DOTS):
        dot_columns(self, output, a, columns, rows, DOTS, product)
        output, columns = from_corner(output, 0, DOTS * self.output.column), from_corner(columns, DOTS, 0)
    for _step in range(count % DOTS):
        dot_columns(self, output, a, columns, rows, 1, product)
        output, columns = from_corner(output, 0, self.output.column), from_corner(columns, 1, 0)


cdef inline void add_vector(
    float* sums, const vec* factors, Matrix rows, Size x, Size left, int count, Product product
) noexcept nogil:
    cdef vec total = zero()
    cdef int i
    for i in range(count):
        total = fma_as(product, factors[i], load_first(rows.data + i * rows.row + x, left, zero()), total)
        prefetch(rows.data + (i + count) * rows.row + x)
    store(sums + x, add_as(product, load(sums + x), total))


cdef inline void add_rows(
    float* sums, const float* a, Matrix b, Size first, Size columns, int count, Product product
) noexcept nogil:
    cdef Matrix rows = from_corner(b, first, 0)
    cdef vec factors[TOGETHER]
    cdef Size v
    cdef int i
    for i in range(count):
        factors[i] = splat_pair(a + 2 * (first + i)) if product == DOUBLE else splat(a[first + i])
    for v in range(columns // LANES):
        add_vector(sums, factors, rows, v * LANES, LANES, count, product)
    if columns % LANES:
        add_vector(sums, factors, rows, columns - columns % LANES, columns % LANES, count, product)


cdef inline void weigh_rows(
    float* sums, const float* a, Matrix b, Size depth, Size columns, Product product
) noexcept nogil:
    cdef Size i
    memset(sums, 0, whole_vectors(columns) * sizeof(float))
    for i in range(depth // TOGETHER):
        add_rows(sums, a, b, TOGETHER * i, columns, TOGETHER, product)
    for i in range(depth - depth % TOGETHER, depth):
        add_rows(sums, a, b, i, columns, 1, product)


cdef void vector_matmul(const MatMul* self, Context* context, Size begin, Size end) noexcept nogil:
    """Takes `b` as it lies: for one row, or for up to LANES / 4 if the columns of `b` are contiguous."""
    cdef float* sums = <float*>context.scratch
    cdef Region block
    cdef Matrix a, b, output
    cdef Size unit
    for unit in range(begin, end):
        block = block_of(self, unit)
        a = matrix_at(&self.a, &self.space, block.plane, block.row, 0, context)
        b = matrix_at(&self.b, &self.space, block.plane, 0, block.column, context)
        output = matrix_at(&self.output, &self.space, block.plane, block.row, block.column, context)
        if self.b.column == 1 and self.space.rows == 1:
            if self.on_doubles:
                weigh_rows(sums, a.data, b, self.depth, block.columns, DOUBLE)
            else:
                weigh_rows(sums, a.data, b, self.depth, block.columns, PLAIN)
            copy_floats(output.data, sums, block.columns)
        elif self.on_doubles:
            dot_block(self, output, a, b, block.columns, 1, DOUBLE)
        elif LANES >= 16 and block.rows == 4:
            dot_block(self, output, a, b, block.columns, 4, PLAIN)
        elif LANES >= 12 and block.rows == 3:
            dot_block(self, output, a, b, block.columns, 3, PLAIN)
        elif LANES >= 8 and block.rows == 2:
            dot_block(self, output, a, b, block.columns, 2, PLAIN)
        else:
            dot_block(self, output, a, b, block.columns, 1, PLAIN)


include "../simd/codes.pxi"

ctypedef void (*ConvertCodes)(void* target, const void* source, Size count, int flip, int shift) noexcept nogil

# The factors of `b` are its unsigned codes less 128. The sums are corrected for both zero points afterwards.
cdef struct IntegerMatMul:
    MatMul product
    Table convert
    int per_word
    int shift  # from the unsigned codes of `a` to its factors
    Table zero_row  # factors that stand for zero in `a`
    Table column_zeros  # int: the factor that stands for zero in each column of `b`
    Table multipliers


cdef inline void pack_words(
    float* panel, const char* b, const MatMul* product, Size width, int per_word
) noexcept nogil:
    cdef int bits = 32 // per_word
    cdef int flip = product.b.encoding.flip
    cdef Size word, v, k
    cdef ivec words, factors
    cdef int i
    for word in range(ceil_div(product.depth, per_word)):
        for v in range(ceil_div(width, LANES)):
            words = bits_of(zero())
            for i in range(per_word):
                k = word * per_word + i
                if k < product.depth:
                    factors = (load_bytes(b + k * product.b.row + v * LANES, width - v * LANES) ^ flip) - 128
                    words = words | (factors & (1 << bits) - 1) << i * bits
            store(panel + word * whole_vectors(width) + v * LANES, from_bits(words))


cdef void pack_codes(const IntegerMatMul* self, float* panel, const char* b, Size width, float* spare) noexcept nogil:
    """A panel, and after it a row that takes the zero point of `a` out of the sums."""
    cdef const MatMul* product = &self.product
    cdef Size words = ceil_div(product.depth, self.per_word)
    cdef Size used = product.depth * 4 // self.per_word
    cdef float* bias = panel + words * whole_vectors(width)
    cdef Size x
    if product.b.column != 1:
        for x in range(width):
            (<ConvertCodes>self.convert)(
                spare + x * words, b + x * product.b.column, product.depth, product.b.encoding.flip, 128
            )
            memset(<char*>(spare + x * words) + used, 0, 4 * words - used)
        pack_transposed(panel, Matrix(spare, words), words, width)
    elif self.per_word == 4:
        pack_words(panel, b, product, width, 4)
    else:
        pack_words(panel, b, product, width, 2)
    multiply_panel(
        product.tiles, Matrix(bias, 0), Matrix(<float*>self.zero_row, 0), 1, words, panel, whole_vectors(width), zeros,
        NOTHING,
    )
    for x in range(ceil_div(width, LANES)):
        store(bias + x * LANES, from_bits(-bits_of(load(bias + x * LANES))))


cdef inline int sum_of_steps(const Encoding* encoding, const char* codes, Size count) noexcept nogil:
    cdef ivec flipped = bits_of(zero())
    cdef float total
    cdef Size v
    for v in range(ceil_div(count, LANES)):
        flipped += load_bytes(codes + v * LANES, count - v * LANES) ^ encoding.flip
    store_first(&total, lane_sum(to_floats(flipped)), 1)
    return <int>total - (whole_vectors(count) - count) * encoding.flip + count * <int>encoding.low


cdef inline void finish_row(
    const IntegerMatMul* self, char* output, const float* sums, int row_sum, Size column, Size width
) noexcept nogil:
    cdef Encoding encoding = self.product.output.encoding
    cdef ivec exact
    cdef vec steps
    cdef Size v, x
    for v in range(ceil_div(width, LANES)):
        x = v * LANES
        exact = bits_of(load(sums + x)) - bits_of(load(<const float*>self.column_zeros + column + x)) * row_sum
        if encoding.item_size == 1:
            steps = to_floats(exact) * load(<const float*>self.multipliers + column + x)
            store_steps(&encoding, output + x, steps, width - x)
        else:
            store_first(<float*>output + x, from_bits(exact), width - x)


cdef inline void multiply_codes(
    const IntegerMatMul* self, Context* context, Region band, const float* panels, Matrix factors
) noexcept nogil:
    cdef const MatMul* product = &self.product
    cdef const Operand* a = &product.a
    cdef Matrix sums = Matrix(context.values, PANEL_WIDTH)
    cdef char* codes = <char*>matrix_at(a, &product.space, band.plane, band.row, 0, context).data
    cdef Size words = factors.row
    cdef int row_sums[BAND_ROWS]
    cdef const float* panel
    cdef Size index, y, x, width
    for y in range(band.rows):
        (<ConvertCodes>self.convert)(factors.data + y * words, codes, product.depth, a.encoding.flip, self.shift)
        row_sums[y] = sum_of_steps(&a.encoding, codes, product.depth)
        codes += a.row
    for index in range(count_panels(band.columns)):
        x = panel_start(band.columns, index)
        panel, width = panels + x * (words + 1), panel_start(band.columns, index + 1) - x
        multiply_panel(
            product.tiles, sums, factors, band.rows, words, panel, width, panel + words * whole_vectors(width), NOTHING
        )
        codes = <char*>matrix_at(&product.output, &product.space, band.plane, band.row, band.column + x, context).data
        for y in range(band.rows):
            finish_row(self, codes, sums.data + y * sums.row, row_sums[y], band.column + x, width)
            codes += product.output.row * product.output.encoding.item_size


cdef void integer_matmul(const IntegerMatMul* self, Context* context, Size begin, Size end) noexcept nogil:
    cdef const MatMul* product = &self.product
    cdef Size words = ceil_div(product.depth, self.per_word)
    cdef float* panels = <float*>context.scratch
    cdef Matrix factors = Matrix(panels + (words + 1) * product.blocks.columns, words)
    cdef const char* codes
    cdef Region block, band
    cdef Size unit, index, x
    for unit in range(begin, end):
        band = block = block_of(product, unit)
        for index in range(count_panels(block.columns) if needs_panels(product, context, unit) else 0):
            x = panel_start(block.columns, index)
            codes = <const char*>matrix_at(&product.b, &product.space, block.plane, 0, block.column + x, context).data
            pack_codes(self, panels + x * (words + 1), codes, panel_start(block.columns, index + 1) - x, factors.data)
        while band.row < block.row + block.rows:
            band.rows = even_part(block.row + block.rows - band.row, BAND_ROWS)
            multiply_codes(self, context, band, panels, factors)
            band.row += band.rows


def pack_matmul(MatMul fields):
    return (<char*>&fields)[:sizeof(fields)]


def pack_integer_matmul(IntegerMatMul fields):
    return (<char*>&fields)[:sizeof(fields)]


double_tiles = <size_t>multiply_double_tiles
kernels = {"matmul": <size_t>matmul, "vector_matmul": <size_t>vector_matmul, "integer_matmul": <size_t>integer_matmul}
