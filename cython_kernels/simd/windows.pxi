# How window kernels reach their input: through tables of pointers, in which padding is one more pixel.

cdef inline const char* image_in(const Window* window, const Context* context, Size image) noexcept nogil:
    return base_of(&window.source, context) + image * window.image_bytes


cdef inline void point_along(
    const char** table, const Window* window, const char* image, Size y, Size x, Size step, Size count
) noexcept nogil:
    """Point at `count` pixels of row `y`, from column `x` on, `step` apart."""
    cdef const char* padding = <const char*>window.padding
    cdef Size stride = step * window.pixel_bytes
    cdef Size width = window.size[1] if 0 <= y < window.size[0] else 0
    cdef const char* first = image + y * window.line_bytes + x * window.pixel_bytes
    cdef Size i
    if x >= 0 and x + (count - 1) * step < width:
        for i in range(count):
            table[i] = first + i * stride
    else:
        for i in range(count):
            table[i] = first + i * stride if <size_t>(x + i * step) < <size_t>width else padding


cdef inline void point_at_patch(
    const char** table, const Window* window, const char* image, Size y, Size x, int height, int width
) noexcept nogil:
    cdef int row
    for row in range(height):
        point_along(table + row * width, window, image, y + row, x, 1, width)


cdef inline Size vector_start(Size vector, Size channels) noexcept nogil:
    """With at least LANES channels, the last vector can overlap the one before it and need no mask."""
    return min(vector * LANES, channels - LANES)
