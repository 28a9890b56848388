# Direct convolution. A unit is one block of pixels times one panel of filters; a block's panels are adjacent.

cdef void point_at_taps(
    const float** table, const Window* window, const Context* context, Size pixel, Size pixels, Size block
) noexcept nogil:
    """For each tap, `block` pointers: where each pixel of the block reads it."""
    cdef Size done = 0
    cdef Size line, x, y, run, ky, kx
    cdef const float* image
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
    cdef const Window* window = &self.window
    cdef const float** table = <const float**>context.scratch
    cdef Block source = Block(pixel_in(&window.source, context, pixel, 0), window.source.row, 1)
    cdef Block staged = Block(<float*>(context.scratch + self.staged_offset), self.staged_line, 1)
    cdef Size i
    run_program(&self.prologue, context, Region(0, pixel, 0, pixels, window.channels), source, staged)
    for i in range(pixels):
        table[i] = staged.data + i * staged.row


cdef void stage_padded_rows(const Convolution* self, Context* context, Size pixel, Size pixels) noexcept nogil:
    """Copy the rows under a block, with their padding, so that a tap can be a whole row of the kernel.

    This suits a few channels, whether they are planes of their own or interleaved in one plane.
    """
    cdef const Window* window = &self.window
    cdef const float** table = <const float**>context.scratch
    cdef float* staged = <float*>(context.scratch + self.staged_offset)
    cdef const float* image = image_in(window, context, pixel // self.span)
    cdef Size interleaved = window.channels // self.staged_planes
    cdef Size before = window.pads[1] * interleaved
    cdef Size length = window.size[1] * interleaved
    cdef Size x = pixel % window.output[1]
    cdef Size top = pixel % self.span // window.output[1] * window.stride[0] - window.pads[0]
    cdef Size lines = (x + pixels - 1) // window.output[1] * window.stride[0] + window.kernel[0]
    cdef Size plane, y, i, run
    cdef float* line
    for plane in range(self.staged_planes):
        for y in range(top, top + lines):
            line = staged + (plane * self.staged_lines + y - top) * self.staged_line
            if 0 <= y < window.size[0]:
                memset(line, 0, before * sizeof(float))
                copy_floats(line + before, image + plane * window.source.column + y * window.line, length)
                memset(line + before + length, 0, (self.staged_line - before - length) * sizeof(float))
            else:
                memset(line, 0, self.staged_line * sizeof(float))
    while pixels:
        run = min(pixels, window.output[1] - x)
        for i in range(run):
            table[i] = staged + (x + i) * window.stride[1] * interleaved
        staged += window.stride[0] * self.staged_line
        table += run
        pixels -= run
        x = 0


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
    tile.weights = panel.weights
    tile.width = panel.width
    tile.initial, tile.initial_row = <const float*>panels.bias + panel.channel, 0
    tile.output, tile.output_row = sums, panel.padded_width
    tile.residual, tile.residual_row = NULL, epilogue.residual.row
    tile.clamps, tile.low, tile.high = False, epilogue.low, epilogue.high
    tile.epilogue, tile.context, tile.pixel, tile.channel = NULL, context, pixel, panel.channel
    while not last:
        tile.rows = <const float**>context.scratch + tap * tile.rows_per_tap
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
            tile.output = pixel_in(&epilogue.output, context, pixel, panel.channel)
            tile.output_row, tile.clamps, tile.epilogue = epilogue.output.row, epilogue.clamps, epilogue
            if epilogue.adds:
                tile.residual = pixel_in(&epilogue.residual, context, pixel, panel.channel)
        multiply(tile, pixels)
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
                point_at_taps(<const float**>context.scratch, &self.window, context, pixel, pixels, self.block)
            elif self.source == Source.PROLOGUE:
                stage_prologue(self, context, pixel, pixels)
            else:
                stage_padded_rows(self, context, pixel, pixels)
        convolve_panel(self, context, unit % panels, pixel, pixels)
