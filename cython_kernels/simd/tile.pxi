# The GEMM tile, which direct and Winograd convolution share: a few pixels times a few vectors of filters.

cdef enum:
    TALLEST_TILE = 8
    STREAM_AHEAD = 512  # floats

cdef enum Product:
    PLAIN
    NARROW  # 32-bit words that each hold two or four factors
    PAIRED  # two floats at a time, into neighbouring lanes; `vectors` then counts the weights', not the output's
    DOUBLE  # each pair of floats is a double; only `depth` counts those

# output = clamp(initial + sum over taps and depth of rows x weights + residual)
cdef struct Tile:
    const char** rows
    Size rows_per_tap  # zero if every tap reads through the same pointers
    const Size* tap_offsets
    const float* padding  # if set, a tap is left out when every row points here
    Size offset
    Size taps
    Size depth
    const float* weights
    Size width
    const float* initial
    Size initial_row
    const float* residual
    Size residual_row
    bint clamps
    float low
    float high
    float* output
    Size output_row
    bint reuses_output  # tiles go to one place, a few at a time, for `finish` to take from there
    const char* upcoming  # weights to fetch meanwhile, `upcoming_step` bytes for each step of depth
    Size upcoming_step
    void (*finish)(const Tile* tile, int height) noexcept nogil  # if set, called on each tile that has been stored
    const Epilogue* epilogue
    Context* context
    Size pixel
    Size channel


cdef inline int tile_height(int vectors) noexcept nogil:
    """Registers hold the sums, one row of weights, and the factors: of one pixel, or on NEON of all."""
    if FACTOR_LANES > 1:
        return min(<int>TALLEST_TILE, (REGISTERS - vectors - 2) // (vectors + 1))
    return min(<int>TALLEST_TILE, (REGISTERS - vectors - 1) // vectors)


cdef inline int output_vectors(int vectors, Product product) noexcept nogil:
    return (vectors + 1) // 2 if product == PAIRED else vectors


cdef inline bint gives_floats(Product product) noexcept nogil:
    return product != NARROW or FACTORS_ARE_FLOATS != 0


cdef inline int words_of(Product product) noexcept nogil:
    return 2 if product == DOUBLE else 1


cdef inline vec add_as(Product product, vec a, vec b) noexcept nogil:
    return add_doubles(a, b) if product == DOUBLE else a + b


cdef inline void accumulate(
    vec* sums, const float** rows, Size k, const float* weights, int height, int vectors, int steps, Product product
) noexcept nogil:
    cdef vec filters[TILE_VECTORS]
    cdef int step, y, v
    for step in range(steps):
        for v in range(vectors):
            filters[v] = load(weights + (step * vectors + v) * LANES)
            if height == 1:
                prefetch(weights + (step * vectors + v) * LANES + STREAM_AHEAD)  # one row only waits for its weights
        for y in range(height):
            for v in range(vectors):
                if product == PAIRED:
                    sums[y * vectors + v] = fma(filters[v], splat_pair(rows[y] + k), sums[y * vectors + v])
                elif product == DOUBLE:
                    sums[y * vectors + v] = fma_doubles(
                        filters[v], splat_pair(rows[y] + k + 2 * step), sums[y * vectors + v]
                    )
                elif product == NARROW:
                    sums[y * vectors + v] = dot(sums[y * vectors + v], filters[v], rows[y] + k, step, steps)
                else:
                    sums[y * vectors + v] = fma_factor(sums[y * vectors + v], filters[v], rows[y] + k, step, steps)


cdef inline void store_tile(const Tile* tile, vec* sums, int height, int vectors, Product product) noexcept nogil:
    cdef bint floats = gives_floats(product)
    cdef Size last = tile.width - (vectors - 1) * LANES
    cdef const float* residual = tile.residual
    cdef float* output = tile.output
    cdef Size output_row = tile.output_row
    cdef vec added
    cdef int y, v
    if floats and residual:
        for y in range(height):
            for v in range(vectors):
                added = load_first(residual + v * LANES, last if v == vectors - 1 else LANES, zero())
                sums[y * vectors + v] = add_as(product, sums[y * vectors + v], added)
            residual += tile.residual_row
    if floats and tile.clamps:
        for y in range(height):
            for v in range(vectors):
                sums[y * vectors + v] = at_least(sums[y * vectors + v], splat(tile.low))
    if floats and tile.clamps and tile.high != INFINITY:
        for y in range(height):
            for v in range(vectors):
                sums[y * vectors + v] = at_most(sums[y * vectors + v], splat(tile.high))
    for y in range(height):
        for v in range(vectors):
            store_first(output + v * LANES, sums[y * vectors + v], last if v == vectors - 1 else LANES)
        output += output_row


cdef inline bint are_all(const float** rows, int height, const float* row) noexcept nogil:
    cdef size_t differences = 0
    cdef int y
    for y in range(height):
        differences |= <size_t>rows[y] ^ <size_t>row
    return not differences


cdef inline void sum_products(Tile* tile, vec* sums, int height, int vectors, Product product) noexcept nogil:
    cdef const float* rows[TALLEST_TILE]
    cdef const float* weights = tile.weights
    cdef const char* upcoming = tile.upcoming
    cdef Size tap, k, end
    cdef int y
    for tap in range(tile.taps):
        for y in range(height):
            rows[y] = <const float*>tile.rows[tap * tile.rows_per_tap + y]
        if product != PAIRED and tile.padding != NULL and are_all(rows, height, tile.padding):
            weights += tile.depth * vectors * LANES
            continue
        k = tile.offset + tile.tap_offsets[tap]
        end = k + tile.depth * words_of(product)
        while k <= end - FACTOR_LANES * words_of(product):
            if height > 1:
                prefetch_far(upcoming)
            accumulate(sums, rows, k, weights, height, vectors, FACTOR_LANES, product)
            upcoming += FACTOR_LANES * tile.upcoming_step
            weights += FACTOR_LANES * vectors * LANES
            k += 2 if product == PAIRED else FACTOR_LANES * words_of(product)
        while FACTOR_LANES > 1 and k < end:
            accumulate(sums, rows, k, weights, height, vectors, 1, product)
            weights += vectors * LANES
            k += words_of(product)
    tile.upcoming = upcoming


cdef inline void multiply_one(Tile* tile, int height, int vectors, Product product) noexcept nogil:
    cdef vec sums[TALLEST_TILE * TILE_VECTORS]
    cdef int outputs = output_vectors(vectors, product)
    cdef const float* initial
    cdef vec pairs
    cdef int y, v
    for y in range(height):
        for v in range(vectors):
            initial = tile.initial + y * tile.initial_row + v * LANES
            if product == PAIRED:
                sums[y * vectors + v] = zero()
            else:
                sums[y * vectors + v] = begin_dot(initial) if product == NARROW else load(initial)
    sum_products(tile, sums, height, vectors, product)
    for y in range(height):
        for v in range(outputs):
            initial = tile.initial + y * tile.initial_row + v * LANES
            if product == NARROW:
                sums[y * outputs + v] = end_dot(sums[y * vectors + v], initial)
            elif product == PAIRED:
                pairs = add_pairs(sums[y * vectors + 2 * v], sums[y * vectors + min(2 * v + 1, vectors - 1)])
                sums[y * outputs + v] = pairs + load(initial)
    store_tile(tile, sums, height, outputs, product)


cdef inline void prefetch_output(const Tile* tile, int height, int vectors) noexcept nogil:
    """`finish` reads what the tile has stored, and would wait for lines that are in L3 or with another core."""
    cdef int y, line
    for y in range(height):
        for line in range(ceil_div(vectors * LANES, 16)):
            prefetch_to_write(tile.output + y * tile.output_row + line * 16)


cdef inline void multiply_fixed(Tile* tile, Size count, int height, int vectors, Product product) noexcept nogil:
    """Compute `count` tiles, one below the other, and leave `tile` at the next."""
    cdef Size _index
    if height > tile_height(vectors):
        return  # never asked for; saying so spares the compiler
    for _index in range(count):
        if tile.finish != NULL and gives_floats(product):
            prefetch_output(tile, height, output_vectors(vectors, product))
        multiply_one(tile, height, vectors, product)
        if tile.finish:
            tile.finish(tile, height)
        tile.pixel += height
        tile.rows += height
        tile.initial += height * tile.initial_row
        tile.output += height * tile.output_row
        if tile.residual:
            tile.residual += height * tile.residual_row


cdef inline void multiply_with_width(Tile* tile, Size count, int height, int vectors, Product product) noexcept nogil:
    """Each size is a constant in a call of its own, so that it gets code of its own."""
    if height == 8:
        multiply_fixed(tile, count, 8, vectors, product)
    elif height == 7:
        multiply_fixed(tile, count, 7, vectors, product)
    elif height == 6:
        multiply_fixed(tile, count, 6, vectors, product)
    elif height == 5:
        multiply_fixed(tile, count, 5, vectors, product)
    elif height == 4:
        multiply_fixed(tile, count, 4, vectors, product)
    elif height == 3:
        multiply_fixed(tile, count, 3, vectors, product)
    elif height == 2:
        multiply_fixed(tile, count, 2, vectors, product)
    else:
        multiply_fixed(tile, count, 1, vectors, product)


cdef inline void multiply_tiles_of(Tile* tile, Size count, int height, int vectors, Product product) noexcept nogil:
    if TILE_VECTORS >= 4 and vectors == 4 and product != PAIRED:
        multiply_with_width(tile, count, height, 4, product)
    elif TILE_VECTORS >= 3 and vectors == 3:
        multiply_with_width(tile, count, height, 3, product)
    elif vectors == 2:
        multiply_with_width(tile, count, height, 2, product)
    else:
        multiply_with_width(tile, count, height, 1, product)
