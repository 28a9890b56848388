// A window that slides over each channel separately: depthwise convolution and pooling.
// A work item makes ROWS x COLUMNS pixels of one vector of channels, and loads each input under them once.

// Dilated windows do not overlap their neighbours', so they come with ROWS = COLUMNS = 1.
#define SPAN_Y ((ROWS - 1) * STRIDE_Y + KERNEL_Y)
#define SPAN_X ((COLUMNS - 1) * STRIDE_X + KERNEL_X)
#define VECTORS (CHANNELS / LANES)
#define TILES_X CEIL_DIV(OUTPUT_X, COLUMNS)
#define TILES_Y CEIL_DIV(OUTPUT_Y, ROWS)

#if KERNEL_Y * KERNEL_X <= LARGEST_UNROLLED
#define UNROLL_TAPS UNROLL
#else
#define UNROLL_TAPS
#endif

#if defined(DEPTHWISE)
#define NEUTRAL 0
#define ACCUMULATE(sum, value, tap) fma(value, load_weights(tap, channel), sum)
#elif defined(MAX_POOL)
#define NEUTRAL -INFINITY
#define ACCUMULATE(largest, value, tap) op_max(largest, value)
#elif defined(AVG_POOL)
#define NEUTRAL 0
#define ACCUMULATE(sum, value, tap) (sum + value)
#endif

KERNEL void slide(KERNEL_PARAMETERS) {
    const uint item = get_global_id(0), tile = item / VECTORS;
    const int channel = item % VECTORS * LANES, image = tile / TILES_X / TILES_Y;
    const int top = tile / TILES_X % TILES_Y * ROWS, left = tile % TILES_X * COLUMNS;
    if (image >= IMAGES) return;

    lanes results[ROWS][COLUMNS];
    UNROLL for (int r = 0; r < ROWS; r++)
        UNROLL for (int c = 0; c < COLUMNS; c++) results[r][c] = NEUTRAL;

    UNROLL_TAPS for (int dy = 0; dy < SPAN_Y; dy++)
        UNROLL_TAPS for (int dx = 0; dx < SPAN_X; dx++) {
            const int row = top * STRIDE_Y - PAD_Y + dy * DILATION_Y;
            const int column = left * STRIDE_X - PAD_X + dx * DILATION_X;
            const lanes value = PADDED_PIXEL(image, row, column, channel, NEUTRAL);
            UNROLL for (int r = 0; r < ROWS; r++)
                UNROLL for (int c = 0; c < COLUMNS; c++) {
                    const int ky = dy - r * STRIDE_Y, kx = dx - c * STRIDE_X;
                    if (ky >= 0 && ky < KERNEL_Y && kx >= 0 && kx < KERNEL_X)
                        results[r][c] = ACCUMULATE(results[r][c], value, ky * KERNEL_X + kx);
                }
        }

    UNROLL for (int r = 0; r < ROWS; r++)
        UNROLL for (int c = 0; c < COLUMNS; c++) {
            const int row = top + r, column = left + c;
            if ((OUTPUT_Y % ROWS && row >= OUTPUT_Y) || (OUTPUT_X % COLUMNS && column >= OUTPUT_X)) continue;
#if defined(AVG_POOL)
            results[r][c] /= *row_counts_at(row) * *column_counts_at(column);
#endif
            store_y(epilogue(results[r][c], image, row, column, channel), image, row, column, channel);
        }
}
