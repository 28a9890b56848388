# A panel of weights, and the tiles that cover a block of pixels with it.

ctypedef void (*MultiplyTiles)(Tile* tile, Size count, int height, int vectors) noexcept nogil


cdef void multiply_float_tiles(Tile* tile, Size count, int height, int vectors) noexcept nogil:
    multiply_tiles_of(tile, count, height, vectors, PLAIN)


cdef void multiply_paired_tiles(Tile* tile, Size count, int height, int vectors) noexcept nogil:
    """For up to 24 filters of 16 lanes, whose tiles are as tall as the plain ones that `multiply` expects."""
    if LANES == 16:
        multiply_tiles_of(tile, count, height, ceil_div(2 * tile.width, LANES), PAIRED)


cdef void multiply(MultiplyTiles multiply_tiles, Tile tile, int rows) noexcept nogil:
    """Cover `rows` with tiles of nearly one height, which share the fetching of the upcoming weights."""
    cdef int vectors = ceil_div(tile.width, LANES)
    cdef int tiles = ceil_div(rows, tile_height(vectors))
    cdef int taller = rows % tiles
    tile.upcoming_step = min(64 // FACTOR_LANES, ceil_div(vectors * sizeof(vec), tiles))
    if taller:
        multiply_tiles(&tile, taller, rows // tiles + 1, vectors)
    multiply_tiles(&tile, tiles - taller, rows // tiles, vectors)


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
