// Keeps the device busy while the host queues the launches to be timed. Without it, short kernels
// would be timed at the pace of the host.

kernel void delay(global uint *result) {
    uint state = get_global_id(0);
    for (int turn = 0; turn < 40000; turn++) state = state * state + 1;
    *result = state;
}
