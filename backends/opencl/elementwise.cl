// Kernels in which each work item makes one vector of the output, on its own.

#define FIRST_ELEMENT ((uint)get_global_id(0) * LANES)

#if defined(COPY)

KERNEL void copy(KERNEL_PARAMETERS) {
    const uint element = FIRST_ELEMENT;
    if (element < ELEMENTS) *y_at(element) = *x_at(element);
}

#elif defined(LOOKUP)

KERNEL void lookup(KERNEL_PARAMETERS) {
    const uint element = FIRST_ELEMENT;
    if (element < ELEMENTS) *y_at(element) = *table_at(*x_at(element));
}

#elif defined(ELEMENTWISE)

KERNEL void elementwise(KERNEL_PARAMETERS) {
    const uint element = FIRST_ELEMENT;
    if (element < ELEMENTS) store_y(program(load_x(element), element), element);
}

#elif defined(RESAMPLE)

KERNEL void resample(KERNEL_PARAMETERS) {
    const uint element = FIRST_ELEMENT;
    if (element >= ELEMENTS) return;
    const uint inner = element % INNER, position = element / INNER % POSITIONS, outer = element / INNER / POSITIONS;
    const int lower = *lower_at(position);
    const float weight = *weight_at(position);
    lanes value = load_x(outer, lower, inner);
    if (weight != 0) value = value * (1 - weight) + load_x(outer, lower + 1, inner) * weight;
    store_y(value, outer, position, inner);
}

#endif
