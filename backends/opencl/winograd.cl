// The transforms of Winograd's F(4x4, 3x3). A work item takes one vector of channels of one tile.

#define SIDE 4
#define POINTS 6
#define TILES_X CEIL_DIV(OUTPUT_X, SIDE)
#define TILES_Y CEIL_DIV(OUTPUT_Y, SIDE)

typedef struct { int tile, image, top, left, channel; } Place;

INLINE Place find_place(void) {
    const uint item = get_global_id(0), tile = item / (CHANNELS / LANES);
    const uint row = tile / TILES_X % TILES_Y, column = tile % TILES_X;
    return (Place){tile, tile / TILES_X / TILES_Y, row * SIDE, column * SIDE, item % (CHANNELS / LANES) * LANES};
}

// One row of MATRIX times `values`. Once unrolled, its zeros cost nothing.
INLINE lanes mix_points(int row, const lanes values[POINTS]) {
    const float matrix[][POINTS] = MATRIX;
    lanes sum = 0;
    UNROLL for (int i = 0; i < POINTS; i++)
        if (matrix[row][i] != 0) sum = fma((lanes)matrix[row][i], values[i], sum);
    return sum;
}

#if defined(TO_POINTS)

KERNEL void to_points(KERNEL_PARAMETERS) {
    const Place at = find_place();
    if (at.image >= IMAGES) return;
    lanes columns[POINTS][POINTS];
    UNROLL for (int y = 0; y < POINTS; y++) {
        lanes line[POINTS];
        UNROLL for (int x = 0; x < POINTS; x++)
            line[x] = PADDED_PIXEL(at.image, at.top - PAD_Y + y, at.left - PAD_X + x, at.channel, 0);
        UNROLL for (int x = 0; x < POINTS; x++) columns[x][y] = mix_points(x, line);
    }
    UNROLL for (int x = 0; x < POINTS; x++)
        UNROLL for (int y = 0; y < POINTS; y++) store_y(mix_points(y, columns[x]), at.tile, y * POINTS + x, at.channel);
}

#elif defined(FROM_POINTS)

KERNEL void from_points(KERNEL_PARAMETERS) {
    const Place at = find_place();
    if (at.image >= IMAGES) return;
    lanes columns[SIDE][POINTS], results[SIDE][SIDE];
    UNROLL for (int y = 0; y < POINTS; y++) {
        lanes line[POINTS];
        UNROLL for (int x = 0; x < POINTS; x++) line[x] = load_x(at.tile, y * POINTS + x, at.channel);
        UNROLL for (int x = 0; x < SIDE; x++) columns[x][y] = mix_points(x, line);
    }
    // All the epilogue's loads come before the first store, so that they can be in flight together.
    UNROLL for (int y = 0; y < SIDE; y++)
        UNROLL for (int x = 0; x < SIDE; x++) {
            const int row = min(at.top + y, OUTPUT_Y - 1), column = min(at.left + x, OUTPUT_X - 1);
            results[y][x] = epilogue(mix_points(y, columns[x]), at.image, row, column, at.channel);
        }
    UNROLL for (int y = 0; y < SIDE; y++)
        UNROLL for (int x = 0; x < SIDE; x++)
            if (at.top + y < OUTPUT_Y && at.left + x < OUTPUT_X)
                store_y(results[y][x], at.image, at.top + y, at.left + x, at.channel);
}

#endif
