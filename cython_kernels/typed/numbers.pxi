# The types of elements, and what code that is written once for all of them needs to know about each.

include "../simd/number.pxi"

cpdef enum Type:
    INT8
    UINT8
    INT16
    UINT16
    INT32
    UINT32
    INT64
    UINT64
    FLOAT32
    FLOAT64
    FLOAT16
    BOOL

ctypedef fused integer:
    int8_t
    uint8_t
    int16_t
    uint16_t
    int32_t
    uint32_t
    int64_t
    uint64_t


# These take a value only for its type.
cdef inline bint is_signed(integer like) noexcept nogil:
    return <integer>-1 < 1


cdef inline integer largest(integer like) noexcept nogil:
    return <integer>(~<uint64_t>0 >> (64 - 8 * sizeof(like) + is_signed(like)))


cdef inline integer smallest(integer like) noexcept nogil:
    return ~largest(like)
