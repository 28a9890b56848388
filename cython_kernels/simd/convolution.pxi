# Direct convolution. A unit is one block of pixels times one panel of filters; a block's panels are adjacent.

cdef void run_rest_of_tile(const Tile* tile, int height) noexcept nogil:
    run_rest(tile.epilogue, tile.context, tile.pixel, height, tile.channel, tile.width)


cdef inline void aim_at_output(Tile* tile) noexcept nogil:
    """Make the tile the last part of its panel's depth."""
    cdef const Epilogue* epilogue = tile.epilogue
    if has_codes(&epilogue.output):
        tile.output, tile.reuses_output, tile.finish = tile.context.values, True, requantize_tile
        return
    tile.output = pixel_in(&epilogue.output, tile.context, tile.pixel, tile.channel)
    tile.output_row, tile.clamps = epilogue.output.row, epilogue.clamps
    if epilogue.adds:
        tile.residual = pixel_in(&epilogue.residual, tile.context, tile.pixel, tile.channel)
    if epilogue.rest.instruction_count:
        tile.finish = run_rest_of_tile


cdef void convolve_panel(const Convolution* self, Context* context, Size index, Size pixel, Size pixels) noexcept nogil:
    """A deep panel is taken in parts that fit the cache, with the sums so far kept in the scratch memory."""
    cdef const Panels* panels = &self.panels
    cdef const Epilogue* epilogue = &self.epilogue
    cdef Panel panel = panel_of(panels, index)
    cdef float* sums = <float*>(context.scratch + self.sums_offset)
    cdef Size tap = 0
    cdef Size k = 0
    cdef bint last = False
    cdef Tile tile
    tile.rows_per_tap = self.block if self.source == Source.IN_PLACE else 0
    tile.padding = <const float*>self.window.padding if self.skips_padding else NULL
    tile.weights = panel.weights
    tile.width = panel.width
    tile.initial, tile.initial_row = <const float*>panels.bias + panel.channel, 0
    tile.output, tile.output_row = sums, panel.padded_width
    tile.residual, tile.residual_row = NULL, epilogue.residual.row
    tile.clamps, tile.low, tile.high = False, epilogue.low, epilogue.high
    tile.epilogue, tile.context, tile.pixel, tile.channel = epilogue, context, pixel, panel.channel
    tile.finish, tile.reuses_output = NULL, False
    while not last:
        tile.rows = <const char**>context.scratch + tap * tile.rows_per_tap
        tile.tap_offsets = <const Size*>self.tap_offsets + tap
        tile.offset = panel.group * panels.depth + k
        tile.taps = min(self.tap_block, panels.taps - tap)
        tile.depth = min(self.depth_block, panels.depth - k)
        tile.upcoming = <const char*>(tile.weights + tile.taps * tile.depth * panel.padded_width)
        k += tile.depth
        if k == panels.depth:
            tap, k = tap + tile.taps, 0
        last = tap == panels.taps
        if last:
            aim_at_output(&tile)
        multiply(<MultiplyTiles>self.narrow.multiply if self.narrow.multiply else multiply_float_tiles, tile, pixels)
        tile.weights = <const float*>tile.upcoming
        tile.initial, tile.initial_row = sums, panel.padded_width


cdef void convolution(const Convolution* self, Context* context, Size begin, Size end) noexcept nogil:
    cdef Size panels = panel_count(&self.panels)
    cdef Size per_span = ceil_div(self.span, self.block)
    cdef Size unit, block, start, pixel, pixels
    for unit in range(begin, end):
        block = unit // panels
        start = block % per_span * self.block
        pixel, pixels = block // per_span * self.span + start, min(self.block, self.span - start)
        if context.staged != block:
            context.staged = block
            stage(self, context, pixel, pixels)
        convolve_panel(self, context, unit % panels, pixel, pixels)
