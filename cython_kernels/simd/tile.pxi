# The GEMM tile, which direct and Winograd convolution share: a few pixels times a few vectors of filters.

cdef enum:
    TALLEST_TILE = 8

# output = clamp(initial + sum over taps and depth of rows x weights + residual)
cdef struct Tile:
    const float** rows
    Size rows_per_tap  # zero if every tap reads through the same pointers
    const Size* tap_offsets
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
    const char* upcoming  # weights to fetch meanwhile, `upcoming_step` bytes for each step of depth
    Size upcoming_step
    const Epilogue* epilogue  # if the tile's output is final: the rest of its program, and where the tile is
    Context* context
    Size pixel
    Size channel


cdef inline int tile_height(int vectors) noexcept nogil:
    """Registers hold the sums, one row of weights, and the factors: of one pixel, or on NEON of all."""
    if FACTOR_LANES > 1:
        return min(<int>TALLEST_TILE, (REGISTERS - vectors) // (vectors + 1))
    return min(<int>TALLEST_TILE, (REGISTERS - vectors - 1) // vectors)


cdef inline void accumulate(
    vec* sums, const float** rows, Size k, const float* weights, int height, int vectors, int steps
) noexcept nogil:
    cdef vec filters[TILE_VECTORS]
    cdef int step, y, v
    for step in range(steps):
        for v in range(vectors):
            filters[v] = load(weights + (step * vectors + v) * LANES)
        for y in range(height):
            for v in range(vectors):
                if steps == FACTOR_LANES:
                    sums[y * vectors + v] = fma_factor(filters[v], rows[y] + k, step, sums[y * vectors + v])
                else:
                    sums[y * vectors + v] = fma(filters[v], splat(rows[y][k]), sums[y * vectors + v])


cdef inline void store_tile(const Tile* tile, vec* sums, int height, int vectors) noexcept nogil:
    cdef Size last = tile.width - (vectors - 1) * LANES
    cdef const float* residual = tile.residual
    cdef float* output = tile.output
    cdef Size output_row = tile.output_row
    cdef int y, v
    if residual:
        for y in range(height):
            for v in range(vectors):
                sums[y * vectors + v] += load_first(residual + v * LANES, last if v == vectors - 1 else LANES, zero())
            residual += tile.residual_row
    if tile.clamps:
        for y in range(height):
            for v in range(vectors):
                sums[y * vectors + v] = clamp(sums[y * vectors + v], splat(tile.low), splat(tile.high))
    for y in range(height):
        for v in range(vectors):
            store_first(output + v * LANES, sums[y * vectors + v], last if v == vectors - 1 else LANES)
        output += output_row


cdef inline void multiply_one(const Tile* tile, int height, int vectors) noexcept nogil:
    cdef vec sums[TALLEST_TILE * TILE_VECTORS]
    cdef const float* rows[TALLEST_TILE]
    cdef const float* weights = tile.weights
    cdef const char* upcoming = tile.upcoming
    cdef Size tap, k, end
    cdef int y, v
    for y in range(height):
        for v in range(vectors):
            sums[y * vectors + v] = load(tile.initial + y * tile.initial_row + v * LANES)
    for tap in range(tile.taps):
        for y in range(height):
            rows[y] = tile.rows[tap * tile.rows_per_tap + y]
        k = tile.offset + tile.tap_offsets[tap]
        end = k + tile.depth
        while k + FACTOR_LANES <= end:
            prefetch_far(upcoming)
            if FACTOR_LANES > 1:
                prefetch_far(upcoming + FACTOR_LANES // 2 * tile.upcoming_step)
            accumulate(sums, rows, k, weights, height, vectors, FACTOR_LANES)
            upcoming += FACTOR_LANES * tile.upcoming_step
            weights += FACTOR_LANES * vectors * LANES
            k += FACTOR_LANES
        while FACTOR_LANES > 1 and k < end:
            accumulate(sums, rows, k, weights, height, vectors, 1)
            weights += vectors * LANES
            k += 1
    store_tile(tile, sums, height, vectors)


cdef inline void multiply_fixed(Tile* tile, Size count, int height, int vectors) noexcept nogil:
    """Compute `count` tiles, one below the other, and leave `tile` at the next."""
    cdef Size _index
    if height > tile_height(vectors):
        return  # never asked for; saying so spares the compiler
    for _index in range(count):
        multiply_one(tile, height, vectors)
        if tile.epilogue:
            run_rest(tile.epilogue, tile.context, tile.pixel, height, tile.channel, tile.width)
        tile.pixel += height
        tile.rows += height
        tile.initial += height * tile.initial_row
        tile.output += height * tile.output_row
        tile.upcoming += tile.upcoming_step * tile.taps * tile.depth
        if tile.residual:
            tile.residual += height * tile.residual_row


cdef inline void multiply_with_width(Tile* tile, Size count, int height, int vectors) noexcept nogil:
    """Each size is a constant in a call of its own, so that it gets code of its own."""
    if height == 8:
        multiply_fixed(tile, count, 8, vectors)
    elif height == 7:
        multiply_fixed(tile, count, 7, vectors)
    elif height == 6:
        multiply_fixed(tile, count, 6, vectors)
    elif height == 5:
        multiply_fixed(tile, count, 5, vectors)
    elif height == 4:
        multiply_fixed(tile, count, 4, vectors)
    elif height == 3:
        multiply_fixed(tile, count, 3, vectors)
    elif height == 2:
        multiply_fixed(tile, count, 2, vectors)
    else:
        multiply_fixed(tile, count, 1, vectors)


cdef void multiply_tiles(Tile* tile, Size count, int height, int vectors) noexcept nogil:
    if TILE_VECTORS >= 4 and vectors == 4:
        multiply_with_width(tile, count, height, 4)
    elif TILE_VECTORS >= 3 and vectors == 3:
        multiply_with_width(tile, count, height, 3)
    elif vectors == 2:
        multiply_with_width(tile, count, height, 2)
    else:
        multiply_with_width(tile, count, height, 1)


cdef void multiply(Tile tile, int rows) noexcept nogil:
    """Cover `rows` with tiles of nearly one height, which share the fetching of the upcoming weights."""
    cdef int vectors = ceil_div(tile.width, LANES)
    cdef int tiles = ceil_div(rows, tile_height(vectors))
    cdef int taller = rows % tiles
    tile.upcoming_step = min(64, ceil_div(vectors * sizeof(vec), tiles))
    if taller:
        multiply_tiles(&tile, taller, rows // tiles + 1, vectors)
    multiply_tiles(&tile, tiles - taller, rows // tiles, vectors)


# One panel of a layer's weights.
cdef struct Panel:
    const float* weights
    Size group
    Size channel
    Size width
    Size padded_width


cdef inline Size panel_count(const Panels* panels) noexcept nogil:
    return panels.groups * ceil_div(panels.filters, panels.width)


cdef inline Panel panel_of(const Panels* panels, Size index) noexcept nogil:
    cdef Size per_group = ceil_div(panels.filters, panels.width)
    cdef Size start = index % per_group * panels.width
    cdef Panel panel
    panel.group = index // per_group
    panel.channel = panel.group * panels.filters + start
    panel.width = min(panels.width, panels.filters - start)
    panel.padded_width = ceil_div(panel.width, LANES) * LANES
    start += panel.group * ceil_div(panels.filters, LANES) * LANES
    panel.weights = <const float*>panels.weights + start * panels.taps * panels.depth
    return panel
