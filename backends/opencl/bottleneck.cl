// Two small fully connected layers in one launch: CHANNELS to HIDDEN to FILTERS, for each image.
// Every work group works out its image's hidden layer for itself, and then GROUP_SIZE vectors of the output.

#define HIDDEN_VECTORS CEIL_DIV(HIDDEN, LANES)
#define SLICES (GROUP_SIZE / HIDDEN_VECTORS < 64 ? GROUP_SIZE / HIDDEN_VECTORS : 64)
#define CHUNKS CEIL_DIV(FILTERS, GROUP_SIZE * LANES)

KERNEL void bottleneck(KERNEL_PARAMETERS) {
    local Lanes shares[SLICES][HIDDEN_VECTORS];
    const uint item = get_local_id(0), image = (uint)get_group_id(0) / CHUNKS;

    const uint slice = item / HIDDEN_VECTORS, vector = item % HIDDEN_VECTORS;
    lanes sum = 0;
    if (slice < SLICES) {
        _Pragma("unroll 16") for (uint turn = 0; turn < CEIL_DIV(CHANNELS, SLICES); turn++) {
            const uint wanted = turn * SLICES + slice, channel = min(wanted, (uint)CHANNELS - 1);
            const lanes more = fma((lanes)read_x(image, channel), load_first(channel, vector * LANES), sum);
            sum = either(wanted < CHANNELS, more, sum);
        }
        shares[slice][vector].all = sum;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (slice == 0) {
        UNROLL for (int other = 1; other < SLICES; other++) sum += shares[other][vector].all;
        shares[0][vector].all = between(sum, image, vector * LANES);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    const uint filter = ((uint)get_group_id(0) % CHUNKS * GROUP_SIZE + item) * LANES;
    if (filter >= FILTERS) return;
    sum = 0;
    _Pragma("unroll 32") for (int unit = 0; unit < HIDDEN; unit++)
        sum = fma((lanes)shares[0][unit / LANES].each[unit % LANES], load_second(unit, filter), sum);
    store_y(epilogue(sum, image, filter), image, filter);
}
