# Winograd convolution with 3 x 3 kernels, on tiles of m x n outputs. Along each axis the transform is F(2, 3), F(4, 3)
# or F(6, 3), on pairs of opposite points, or none where the tile's size is one.
# A unit is one block of tiles times one panel of filters.

cdef enum:
    MOST_POINTS = 8


cdef inline void transform_input_line(
    const Transforms* transforms, const vec* line, vec* result, int stride, int m
) noexcept nogil:
    """The even and the odd elements of a line each meet the same polynomials, whose top coefficient is one."""
    cdef int pairs = m // 2
    cdef vec even = line[m]
    cdef vec odd = line[m + 1]
    cdef int pair, j
    if m == 1:
        result[0], result[stride], result[2 * stride] = line[0], line[1], line[2]
        return
    for j in range(pairs):
        even = fma(splat(transforms.all_pairs[j]), line[2 * j], even)
        odd = fma(splat(transforms.all_pairs[j]), line[2 * j + 1], odd)
    result[0], result[(m + 1) * stride] = even, odd
    for pair in range(pairs):
        even, odd = line[m], line[m - 1]
        for j in range(pairs - 1):
            even = fma(splat(transforms.other_pairs[pair][j]), line[2 * j + 2], even)
            odd = fma(splat(transforms.other_pairs[pair][j]), line[2 * j + 1], odd)
        odd = odd * splat(transforms.point[pair])
        result[(2 * pair + 1) * stride], result[(2 * pair + 2) * stride] = even + odd, even - odd


cdef inline void transform_output_line(
    const Transforms* transforms, const vec* line, vec* result, int stride, int m
) noexcept nogil:
    cdef vec both, total
    cdef int pair, j
    if m == 1:
        result[0] = line[0] + line[1] + line[2]
        return
    for j in range(m):
        total = line[0] * splat(transforms.origin) if j == 0 else line[m + 1]
        for pair in range(m // 2):
            both = line[2 * pair + 1] - line[2 * pair + 2] if j % 2 else line[2 * pair + 1] + line[2 * pair + 2]
            if pair == 0 and 0 < j < m - 1:
                total = splat(transforms.output[j][pair]) * both
            else:
                total = fma(splat(transforms.output[j][pair]), both, total)
        result[j * stride] = total


cdef struct Corner:
    Size image
    Size y
    Size x


cdef inline Corner corner_of(const Window* window, Size tile, int m, int n) noexcept nogil:
    cdef Size across = ceil_div(window.output[1], n)
    cdef Size down = ceil_div(window.output[0], m)
    return Corner(tile // across // down, tile // across % down * m, tile % across * n)


cdef inline void advance(Corner* corner, const Window* window, int m, int n) noexcept nogil:
    corner.x += n
    if corner.x >= window.output[1]:
        corner.x, corner.y = 0, corner.y + m
        if corner.y >= window.output[0]:
            corner.y, corner.image = 0, corner.image + 1


cdef inline void transform_inputs(
    const Winograd* self, Context* context, Size group, Size first, Size tiles, int m, int n
) noexcept nogil:
    """Fill a matrix of tiles x one group's channels for each of a tile's positions, column by column."""
    cdef const Window* window = &self.window
    cdef Transforms down = self.transforms[0]
    cdef Transforms across = down if m == n else self.transforms[1]
    cdef Size plane = self.input_plane
    cdef Size channels = self.panels.depth
    cdef Size next_tile = n * window.pixel_bytes
    cdef float* row = <float*>(context.scratch + self.inputs_offset)
    cdef Corner corner = corner_of(window, first, m, n)
    cdef const char* patch[MOST_POINTS * MOST_POINTS]
    cdef vec half_done[MOST_POINTS * MOST_POINTS]
    cdef vec line[MOST_POINTS]
    cdef vec done[MOST_POINTS]
    cdef const char* source
    cdef float* target
    cdef Size tile, vector, channel
    cdef int y, x
    for tile in range(tiles):
        (<const float**>context.scratch)[tile] = row
        point_at_patch(
            patch, window, image_in(window, context, corner.image),
            corner.y - window.pads[0], corner.x - window.pads[1], m + 2, n + 2,
        )
        for vector in range(ceil_div(channels, LANES)):
            channel = vector_start(vector, channels)
            for y in range(m + 2):
                for x in range(n + 2):
                    source = patch[y * (n + 2) + x] + (group * channels + channel) * sizeof(float)
                    line[x] = load(<const float*>source)
                    if x >= 2:
                        prefetch(source + next_tile)
                transform_input_line(&across, line, half_done + y, m + 2, n)
            target = row + channel
            for x in range(n + 2):
                transform_input_line(&down, half_done + x * (m + 2), done, 1, m)
                for y in range(m + 2):
                    store(target, done[y])
                    target += plane
        row += ceil_div(channels, LANES) * LANES
        advance(&corner, window, m, n)


cdef void multiply_positions(const Winograd* self, Context* context, const Panel* panel, Size tiles) noexcept nogil:
    cdef float zeros[TILE_VECTORS * LANES]
    cdef Size no_offset = 0
    cdef Size position
    cdef Tile tile
    memset(zeros, 0, sizeof(zeros))
    memset(&tile, 0, sizeof(tile))
    tile.rows, tile.tap_offsets, tile.taps = <const char**>context.scratch, &no_offset, 1
    tile.depth, tile.width, tile.output_row = self.panels.depth, panel.padded_width, panel.padded_width
    tile.initial = zeros
    for position in range(self.panels.taps):
        tile.offset = position * self.input_plane
        tile.weights = panel.weights + position * tile.depth * tile.width
        tile.upcoming = <const char*>(tile.weights + tile.depth * tile.width)
        tile.output = <float*>(context.scratch + self.products_offset) + position * self.product_plane
        multiply(multiply_float_tiles, tile, tiles)


cdef inline void transform_outputs(
    const Winograd* self, Context* context, const Panel* panel, Size first, Size tiles, int m, int n
) noexcept nogil:
    cdef const Window* window = &self.window
    cdef const Epilogue* epilogue = &self.epilogue
    cdef Transforms down = self.transforms[0]
    cdef Transforms across = down if m == n else self.transforms[1]
    cdef Size plane = self.product_plane
    cdef Size width = window.output[1]
    cdef Size output_row = epilogue.output.row
    cdef Size residual_row = epilogue.residual.row
    cdef bint adds = epilogue.adds
    cdef vec low = splat(epilogue.low)
    cdef vec high = splat(epilogue.high)
    cdef const float* products = <const float*>(context.scratch + self.products_offset)
    cdef Corner corner = corner_of(window, first, m, n)
    cdef vec half_done[MOST_POINTS * MOST_POINTS]
    cdef vec line[MOST_POINTS]
    cdef vec done[MOST_POINTS]
    cdef vec bias, value
    cdef const float* source
    cdef const float* residual
    cdef float* output
    cdef Size _tile, vector, pixel, rows, columns, channel, left
    cdef int y, x
    for _tile in range(tiles):
        pixel = (corner.image * window.output[0] + corner.y) * width + corner.x
        rows, columns = min(m, window.output[0] - corner.y), min(n, width - corner.x)
        for vector in range(panel.padded_width // LANES):
            source = products + vector * LANES
            for x in range(n + 2):
                for y in range(m + 2):
                    line[y] = load(source)
                    source += plane
                transform_output_line(&down, line, half_done + x, n + 2, m)
            channel, left = panel.channel + vector * LANES, panel.width - vector * LANES
            bias = load(<const float*>self.panels.bias + channel)
            output = pixel_in(&epilogue.output, context, pixel, channel)
            residual = pixel_in(&epilogue.residual, context, pixel, channel)
            for y in range(rows):
                transform_output_line(&across, half_done + y * (n + 2), done, 1, n)
                for x in range(n):
                    prefetch(output + (x + n) * output_row)  # for the next tile
                    if adds:
                        prefetch(residual + (x + n) * residual_row)
                    if x < columns:
                        value = done[x] + bias
                        if adds:
                            value += load_first(residual + x * residual_row, left, zero())
                        store_first(output + x * output_row, clamp(value, low, high), left)
                output += width * output_row
                residual += width * residual_row
        products += panel.padded_width
        for y in range(rows):
            run_rest(epilogue, context, pixel + y * width, columns, panel.channel, panel.width)
        advance(&corner, window, m, n)


cdef inline void winograd_fixed(
    const Winograd* self, Context* context, Size begin, Size end, int m, int n
) noexcept nogil:
    cdef const Window* window = &self.window
    cdef Size total = window.images * ceil_div(window.output[0], m) * ceil_div(window.output[1], n)
    cdef Size panels = panel_count(&self.panels)
    cdef Size unit, block, first, tiles
    cdef Panel panel
    for unit in range(begin, end):
        block, panel = unit // panels, panel_of(&self.panels, unit % panels)
        first = block * total // self.blocks
        tiles = (block + 1) * total // self.blocks - first
        if context.staged != block * self.panels.groups + panel.group:
            context.staged = block * self.panels.groups + panel.group
            transform_inputs(self, context, panel.group, first, tiles, m, n)
        multiply_positions(self, context, &panel, tiles)
        transform_outputs(self, context, &panel, first, tiles, m, n)


cdef void winograd(const Winograd* self, Context* context, Size begin, Size end) noexcept nogil:
    if self.tile[0] == 6:
        winograd_fixed(self, context, begin, end, 6, 6)
    elif self.tile[0] == 4:
        winograd_fixed(self, context, begin, end, 4, 4)
    elif self.tile[1] == 4:
        winograd_fixed(self, context, begin, end, 2, 4)
    elif self.tile[0] == 2:
        winograd_fixed(self, context, begin, end, 2, 2)
    else:
        winograd_fixed(self, context, begin, end, 1, 2)
