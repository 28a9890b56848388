# Opens the families whose kernels take elements of any type.

from libc.string cimport memcpy, memset

from graphdsl.cython_kernels.arguments cimport Blocks, Context, Operand, Size, Space, Table

cdef extern from "vector/loops.h" nogil:
    ctypedef long long int128
    ctypedef unsigned long long uint128
    bint RARELY(bint condition)
    ctypedef int row_of_1
    row_of_1 zip_items(row_of_1 a, row_of_1 b, int size, int half)

include "number.pxi"
include "vector.pxi"
include "spaces.pxi"

# An element of which only the size matters.
ctypedef fused Bits:
    uint8_t
    uint16_t
    uint32_t
    uint64_t

# Each row of the Space is a line of the source, which gives one result or a line of them.
cdef struct Lines:
    Space space
    Blocks blocks
    Operand source
    Operand output
    char kind  # of the source's type, as NumPy has it
    bint side_by_side  # whether vectors hold an element each of several lines


cdef inline char* start_of(
    const Operand* operand, const Space* space, const Region* region, const Context* context
) noexcept nogil:
    return <char*>locate(operand, space, region, context)


cdef inline void store_item(char* place, Size size, uint64_t value) noexcept nogil:
    if size == 8:
        (<uint64_t*>place)[0] = value
    elif size == 4:
        (<uint32_t*>place)[0] = value
    elif size == 2:
        (<uint16_t*>place)[0] = value
    else:
        (<uint8_t*>place)[0] = value
