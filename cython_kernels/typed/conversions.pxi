# Runs of elements from any type to any other.

from libc.math cimport fabs, rint, rintf, trunc, truncf

cdef extern from "vector/halves.h" nogil:
    ctypedef int halves
    # These two touch only the first n > 0 elements.
    halves load_halves(const void* p, Size n)
    void store_some_halves(void* p, halves v, Size n)
    vec widen_halves(halves v)
    halves narrow_to_halves(vec x)

ctypedef fused real:
    float
    double


cdef inline real whole_part(real x) noexcept nogil:
    return truncf(x) if real is float else trunc(x)


cdef inline real nearest_whole(real x) noexcept nogil:
    return rintf(x) if real is float else rint(x)


cdef inline void wrap_floats(const real* source, integer* target, Size count) noexcept nogil:
    """Takes off whole periods of the type that the processor converts to."""
    cdef real period = 2.0 ** 64 if sizeof(target[0]) == 8 else 2.0 ** 32
    cdef real x
    cdef Size i
    for i in range(count):
        x = whole_part(source[i])
        x -= period * nearest_whole(x / period)
        x = x if x == x else 0
        x = -x if x == period / 2 else x
        target[i] = <integer><int64_t>x if sizeof(target[0]) == 8 else <integer><int32_t>x


cdef inline void saturate_floats(const real* source, integer* target, Size count) noexcept nogil:
    cdef integer top = largest(<integer>0)
    cdef real low = smallest(top), high = top
    cdef real x, within
    cdef Size i
    for i in range(count):
        x = source[i]
        x = x if x == x else 0
        within = low if x < low else x
        if sizeof(top) < sizeof(x):
            target[i] = <integer>(high if high < within else within)
        else:  # `high` has been rounded up, to what cannot be converted
            target[i] = top if x >= high else <integer>within


cdef inline void to_integers(const Number* source, integer* target, Size count, bint saturates) noexcept nogil:
    """Integers always wrap here: a program that saturates has clamped them."""
    cdef Size i
    if Number is float or Number is double:
        if saturates:
            saturate_floats(source, target, count)
        else:
            wrap_floats(source, target, count)
    else:
        for i in range(count):
            target[i] = <integer>source[i]


cdef void convert_numbers(const Number* source, Type to, void* target, Size count, bint saturates) noexcept nogil:
    cdef Size i
    if to == Type.BOOL:
        for i in range(count):
            (<uint8_t*>target)[i] = source[i] != 0
    elif to == Type.FLOAT32:
        for i in range(count):
            (<float*>target)[i] = <float>source[i]
    elif to == Type.FLOAT64:
        for i in range(count):
            (<double*>target)[i] = <double>source[i]
    elif to == Type.UINT8 or (to == Type.INT8 and not saturates):
        to_integers(source, <uint8_t*>target, count, saturates)
    elif to == Type.UINT16 or (to == Type.INT16 and not saturates):
        to_integers(source, <uint16_t*>target, count, saturates)
    elif to == Type.UINT32 or (to == Type.INT32 and not saturates):
        to_integers(source, <uint32_t*>target, count, saturates)
    elif to == Type.UINT64 or not saturates:
        to_integers(source, <uint64_t*>target, count, saturates)
    elif Number is float or Number is double:
        if to == Type.INT8:
            saturate_floats(source, <int8_t*>target, count)
        elif to == Type.INT16:
            saturate_floats(source, <int16_t*>target, count)
        elif to == Type.INT32:
            saturate_floats(source, <int32_t*>target, count)
        else:
            saturate_floats(source, <int64_t*>target, count)


cdef void from_halves(const uint16_t* source, float* target, Size count) noexcept nogil:
    while count >= LANES:
        store(target, widen_halves(load_halves(source, LANES)))
        source, target, count = source + LANES, target + LANES, count - LANES
    if count:
        store_first(target, widen_halves(load_halves(source, count)), count)


cdef void into_halves(const float* source, uint16_t* target, Size count) noexcept nogil:
    while count >= LANES:
        store_some_halves(target, narrow_to_halves(load(source)), LANES)
        source, target, count = source + LANES, target + LANES, count - LANES
    if count:
        store_some_halves(target, narrow_to_halves(load_first(source, count, zero())), count)


cdef void round_to_odd(const double* source, uint32_t* target, Size count) noexcept nogil:
    """Truncates to floats whose last bit says that they are inexact, so that rounding them again does no harm."""
    cdef float single
    cdef Size i
    for i in range(count):
        single = <float>source[i]
        target[i] = ((<uint32_t*>&single)[0] - (fabs(single) > fabs(source[i]))) | (single != source[i])


cdef void convert(
    Type of, const void* source, Type to, void* target, Size count, bint saturates, float* spare
) noexcept nogil:
    """float16 goes by way of float32, in `spare`."""
    if of == Type.FLOAT16:
        from_halves(<const uint16_t*>source, <float*>target if to == Type.FLOAT32 else spare, count)
        if to != Type.FLOAT32:
            convert(Type.FLOAT32, spare, to, target, count, saturates, spare)
    elif to == Type.FLOAT16:
        if of == Type.FLOAT64:
            round_to_odd(<const double*>source, <uint32_t*>spare, count)
        elif of != Type.FLOAT32:
            convert(of, source, Type.FLOAT32, spare, count, saturates, spare)
        into_halves(<const float*>source if of == Type.FLOAT32 else spare, <uint16_t*>target, count)
    elif of == Type.FLOAT32:
        convert_numbers(<const float*>source, to, target, count, saturates)
    elif of == Type.FLOAT64:
        convert_numbers(<const double*>source, to, target, count, saturates)
    elif of == Type.INT8:
        convert_numbers(<const int8_t*>source, to, target, count, False)
    elif of == Type.INT16:
        convert_numbers(<const int16_t*>source, to, target, count, False)
    elif of == Type.UINT16:
        convert_numbers(<const uint16_t*>source, to, target, count, False)
    elif of == Type.INT32:
        convert_numbers(<const int32_t*>source, to, target, count, False)
    elif of == Type.UINT32:
        convert_numbers(<const uint32_t*>source, to, target, count, False)
    elif of == Type.INT64:
        convert_numbers(<const int64_t*>source, to, target, count, False)
    elif of == Type.UINT64:
        convert_numbers(<const uint64_t*>source, to, target, count, False)
    else:
        convert_numbers(<const uint8_t*>source, to, target, count, False)
