# Addressing within a Space.

cdef struct Region:
    Size plane
    Size row
    Size column
    Size rows
    Size columns


cdef inline char* base_of(const Operand* operand, const Context* context) noexcept nogil:
    return <char*>(<size_t>context.slots[operand.slot] + operand.offset)


cdef inline Size offset_in(const Operand* operand, const Space* space, const Region* region) noexcept nogil:
    cdef Size offset = region.row * operand.row + region.column * operand.column
    cdef Size plane = region.plane
    cdef Size loop
    if plane:
        for loop in range(space.depth - 1):
            offset += plane % space.sizes[loop] * operand.planes[loop]
            plane //= space.sizes[loop]
        offset += plane * operand.planes[space.depth - 1]
    return offset


cdef inline float* locate(
    const Operand* operand, const Space* space, const Region* region, const Context* context
) noexcept nogil:
    return <float*>(base_of(operand, context) + offset_in(operand, space, region) * operand.encoding.item_size)


cdef inline float* pixel_in(const Operand* matrix, const Context* context, Size pixel, Size channel) noexcept nogil:
    return <float*>(base_of(matrix, context) + (pixel * matrix.row + channel) * matrix.encoding.item_size)


cdef inline bint has_codes(const Operand* operand) noexcept nogil:
    return operand.encoding.item_size == 1


cdef inline Region region_of(const Space* space, const Blocks* blocks, Size unit) noexcept nogil:
    cdef Size across = ceil_div(space.columns, blocks.columns)
    cdef Size down = ceil_div(space.rows, blocks.rows)
    cdef Region region
    region.plane = unit // across // down
    region.row = unit // across % down * blocks.rows
    region.column = unit % across * blocks.columns
    region.rows = min(blocks.rows, space.rows - region.row)
    region.columns = min(blocks.columns, space.columns - region.column)
    return region
