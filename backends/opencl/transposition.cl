// A work group copies a square of one plane. Neighbouring work items read neighbouring rows, which are adjacent in
// `x`, and write neighbouring columns, which are adjacent in `y`.

#define EACH_TURN(first) UNROLL for (uint first = 0; first < SIDE * SIDE; first += GROUP_SIZE)

KERNEL void transpose(KERNEL_PARAMETERS) {
    local item square[SIDE][SIDE + 1];  // the spare element spreads a column over the memory banks
    const uint across = CEIL_DIV(COLUMNS, SIDE), down = CEIL_DIV(ROWS, SIDE), group = get_group_id(0);
    const uint plane = group / across / down, top = group / across % down * SIDE, left = group % across * SIDE;
    const uint own = (uint)get_local_id(0) % GROUP_SIZE;

    // Places beyond the edge repeat it, so that no branch stands between the loads.
    EACH_TURN(first) {
        const uint column = (first + own) / SIDE, row = (first + own) % SIDE;
        square[column][row] = GET(X_STORED, x_at(plane, min(top + row, ROWS - 1u), min(left + column, COLUMNS - 1u)));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_TURN(first) {
        const uint row = (first + own) / SIDE, column = (first + own) % SIDE;
        if (top + row < ROWS && left + column < COLUMNS)
            PUT(Y_STORED, square[column][row], y_at(plane, top + row, left + column));
    }
}
