// Products of float64 matrices. A work item's columns lie ACROSS apart, so that neighbours read adjacent elements.

#define ACROSS CEIL_DIV(COLUMNS, WIDTH)
#define DOWN CEIL_DIV(ROWS, HEIGHT)
#define ELEMENT(name, row, column) (*(global double *)name##_at(plane, row, column))

KERNEL void multiply_doubles(KERNEL_PARAMETERS) {
    const uint item = get_global_id(0), plane = item / ACROSS / DOWN;
    const int top = item / ACROSS % DOWN * HEIGHT, left = item % ACROSS;
    if (plane >= PLANES) return;
    double sums[HEIGHT][WIDTH] = {{0}};
    for (int k = 0; k < DEPTH; k++) {
        double factors[WIDTH];
        UNROLL for (int x = 0; x < WIDTH; x++) factors[x] = ELEMENT(b, k, min(left + x * ACROSS, COLUMNS - 1));
        UNROLL for (int y = 0; y < HEIGHT; y++) {
            const double factor = ELEMENT(a, min(top + y, ROWS - 1), k);
            UNROLL for (int x = 0; x < WIDTH; x++) sums[y][x] = fma(factor, factors[x], sums[y][x]);
        }
    }
    UNROLL for (int row = 0; row < HEIGHT; row++)
        UNROLL for (int x = 0; x < WIDTH; x++)
            if (top + row < ROWS && left + x * ACROSS < COLUMNS) ELEMENT(y, top + row, left + x * ACROSS) = sums[row][x];
}
