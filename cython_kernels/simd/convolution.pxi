# Direct convolution. A unit is one block of pixels times one panel of filters; a block's panels are adjacent.

cdef void point_at_taps(
    const char** table, const Window* window, const Context* context, Size pixel, Size pixels, Size block
) noexcept nogil:
    """For each tap, `block` pointers: where each pixel of the block reads it."""
    cdef Size done = 0
    cdef Size line, x, y, run, ky, kx
    cdef const char* image
    while done < pixels:
        line, x = (pixel + done) // window.output[1], (pixel + done) % window.output[1]
        image = image_in(window, context, line // window.output[0])
        run = min(pixels - done, window.output[1] - x)
        y = line % window.output[0] * window.stride[0] - window.pads[0]
        x = x * window.stride[1] - window.pads[1]
        for ky in range(window.kernel[0]):
            for kx in range(window.kernel[1]):
                point_along(
                    table + (ky * window.kernel[1] + kx) * block + done,
                    window, image, y + ky * window.dilation[0], x + kx * window.dilation[1], window.stride[1], run,
                )
        done += run


cdef void stage_prologue(const Convolution* self, Context* context, Size pixel, Size pixels) noexcept nogil:
    """Apply the prologue of a pointwise convolution to a block, on its way into the scratch memory."""
    cdef const Operand* source = &self.window.source
    cdef Operand staged = source[0]
    cdef Size i
    staged.row, staged.planes[0] = self.staged_pixel, self.staged_pixel * self.prologue.space.rows
    staged.slot, staged.offset = 0, <Size>(context.scratch + self.staged_offset) - pixel * staged.row * sizeof(float)
    run_program(&self.prologue, context, Region(0, pixel, 0, pixels, self.window.channels), source, &staged)
    for i in range(pixels):
        (<const float**>context.scratch)[i] = pixel_in(&staged, context, pixel + i, 0)


ctypedef void (*Convert)(void* target, const void* source, Size count, int flip, int shift) noexcept nogil


cdef inline void stage_planes_as_words(const Convolution* self, float* target, const char* line) noexcept nogil:
    """Up to four planes of bytes become one word for each pixel."""
    cdef const Window* window = &self.window
    cdef Size vector, x, left
    cdef ivec words, codes
    cdef int plane
    for vector in range(ceil_div(window.size[1], LANES)):
        x, left = vector * LANES, window.size[1] - vector * LANES
        words = bits_of(zero())
        for plane in range(window.channels - 1, -1, -1):
            codes = load_bytes(line + plane * window.channel_bytes + x, left)
            words = words << 8 | ((codes ^ self.narrow.flip) - self.narrow.shift) & 255
        store_first(target + x, from_bits(words), left)


cdef inline void stage_line(const Convolution* self, float* target, const char* line) noexcept nogil:
    cdef const Window* window = &self.window
    cdef Convert convert = <Convert>self.narrow.convert
    cdef Size groups = self.panels.groups
    cdef Size channels = window.channels // groups
    cdef Size x, group
    if not convert:
        copy_floats(target, <const float*>line, window.size[1] * self.staged_pixel)
    elif window.channel_bytes != window.source.encoding.item_size:
        stage_planes_as_words(self, target, line)
    elif self.dense:
        convert(target, line, window.size[1] * window.channels, self.narrow.flip, self.narrow.shift)
    else:
        for x in range(window.size[1]):
            for group in range(groups):
                convert(
                    target + x * self.staged_pixel + group * self.panels.depth,
                    line + x * window.pixel_bytes + group * channels * window.channel_bytes,
                    channels, self.narrow.flip, self.narrow.shift,
                )


cdef inline void fill_words(float* target, Size count, int word) noexcept nogil:
    cdef Size vector
    for vector in range(ceil_div(count, LANES)):
        store_first(target + vector * LANES, from_bits(bits_of(zero()) + word), count - vector * LANES)


cdef void stage_padded_rows(const Convolution* self, Context* context, Size pixel, Size pixels) noexcept nogil:
    """Copy the rows under a block, with their padding, so that a tap can be a whole row of the kernel.

    This suits a few channels, planar or interleaved, and factors that a narrow tile needs converted.
    """
    cdef const Window* window = &self.window
    cdef const float** table = <const float**>context.scratch
    cdef float* staged = <float*>(context.scratch + self.staged_offset)
    cdef const char* image = image_in(window, context, pixel // self.span)
    cdef Size before = window.pads[1] * self.staged_pixel
    cdef Size after = before + window.size[1] * self.staged_pixel
    cdef Size x = pixel % window.output[1]
    cdef Size top = pixel % self.span // window.output[1] * window.stride[0] - window.pads[0]
    cdef Size extent = (window.kernel[0] - 1) * window.dilation[0] + 1
    cdef Size lines = (x + pixels - 1) // window.output[1] * window.stride[0] + extent
    cdef Size plane, y, i, run
    cdef float* line
    for plane in range(self.staged_planes):
        for y in range(top, top + lines):
            line = staged + (plane * self.staged_lines + y - top) * self.staged_line
            if not 0 <= y < window.size[0]:
                fill_words(line, self.staged_line, self.narrow.padding)
            elif (y - top) % window.stride[0] < extent:
                fill_words(line, before, self.narrow.padding)
                stage_line(self, line + before, image + plane * window.channel_bytes + y * window.line_bytes)
                fill_words(line + after, self.staged_line - after, self.narrow.padding)
    while pixels:
        run = min(pixels, window.output[1] - x)
        for i in range(run):
            table[i] = staged + (x + i) * window.stride[1] * self.staged_pixel
        staged += window.stride[0] * self.staged_line
        table += run
        pixels -= run
        x = 0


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
            if self.source == Source.IN_PLACE:
                point_at_taps(<const char**>context.scratch, &self.window, context, pixel, pixels, self.block)
            elif self.source == Source.PROLOGUE:
                stage_prologue(self, context, pixel, pixels)
            else:
                stage_padded_rows(self, context, pixel, pixels)
        convolve_panel(self, context, unit % panels, pixel, pixels)
