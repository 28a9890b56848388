# The table of operations on integers and on doubles, each a loop over a run of elements.

from libc cimport math

include "exponentials.pxi"

cdef extern from *:
    bint mul_overflows "__builtin_mul_overflow"(...) noexcept nogil


cdef inline Number lesser(Number a, Number b) noexcept nogil:
    return b if (b < a) | (b != b) else a


cdef inline Number greater(Number a, Number b) noexcept nogil:
    return b if (a < b) | (b != b) else a


cdef inline integer saturated_sum(integer a, integer b) noexcept nogil:
    """Clamps `b` to the room that `a` leaves."""
    cdef integer nought = 0
    cdef integer below = smallest(a) - lesser(a, nought), above = largest(a) - greater(a, nought)
    return a + lesser(greater(b, below), above)


cdef inline integer saturated_difference(integer a, integer b) noexcept nogil:
    if not is_signed(a):
        return a - lesser(a, b)
    cdef integer minus_one = <integer>-1
    cdef integer below = greater(a, minus_one) - largest(a), above = lesser(a, minus_one) - smallest(a)
    return a - lesser(greater(b, below), above)


cdef inline integer saturated_product(integer a, integer b) noexcept nogil:
    cdef integer product = 0
    if sizeof(a) < 8 and is_signed(a):
        return <integer>min(max(<int64_t>a * <int64_t>b, <int64_t>smallest(a)), <int64_t>largest(a))
    if sizeof(a) < 8:
        return <integer>min(<uint64_t>a * <uint64_t>b, <uint64_t>largest(a))
    if mul_overflows(a, b, &product):
        return smallest(a) if (a < 0) != (b < 0) else largest(a)
    return product


cdef inline integer negated(integer a, bint saturates) noexcept nogil:
    return -a - (saturates & (a == smallest(a)))


cdef inline integer quotient(integer a, integer b, bint saturates) noexcept nogil:
    """Doubles hold a quotient of 32-bit numbers closely enough to truncate it, and they have vector division."""
    cdef bint negates = is_signed(a) and b == <integer>-1
    cdef integer divisor = 1 if negates or b == 0 else b
    cdef integer result = a // divisor if sizeof(a) == 8 else <integer>(<double>a / <double>divisor)
    return negated(result, saturates) if negates else result if b else 0


cdef inline integer remainder(integer a, integer b) noexcept nogil:
    return a - quotient(a, b, False) * b if b else 0


cdef inline integer floored_remainder(integer a, integer b) noexcept nogil:
    cdef integer rest = remainder(a, b)
    return rest + b if rest and (rest < 0) != (b < 0) else rest


cdef inline integer power(integer base, integer exponent) noexcept nogil:
    cdef integer result = 1
    if exponent < 0 and base != 1 and base != <integer>-1:
        return 0
    exponent = exponent & 1 if exponent < 0 else exponent
    while exponent:
        result *= base if exponent & 1 else 1
        base *= base
        exponent >>= 1
    return result


cdef inline bint is_shift(integer count) noexcept nogil:
    return (0 <= count) & (count < <integer>(8 * sizeof(count)))


cdef bint on_numbers(
    Operation operation, Number* y, const Number* a, const Number* b, const Number* c, Size count
) noexcept nogil:
    """The operations that are written alike for every type. Returns whether this is one of them."""
    cdef Number first, second
    cdef Size i
    if operation == Operation.ADD:
        for i in range(count):
            y[i] = a[i] + b[i]
    elif operation == Operation.SUB:
        for i in range(count):
            y[i] = a[i] - b[i]
    elif operation == Operation.MUL:
        for i in range(count):
            y[i] = a[i] * b[i]
    elif operation == Operation.MAX:
        for i in range(count):
            y[i] = greater(a[i], b[i])
    elif operation == Operation.MIN:
        for i in range(count):
            y[i] = lesser(a[i], b[i])
    elif operation == Operation.CLAMP:
        for i in range(count):
            y[i] = lesser(greater(a[i], b[i]), c[i])
    elif operation == Operation.EQUAL:
        for i in range(count):
            y[i] = a[i] == b[i]
    elif operation == Operation.NOT_EQUAL:
        for i in range(count):
            y[i] = a[i] != b[i]
    elif operation == Operation.LESS:
        for i in range(count):
            y[i] = a[i] < b[i]
    elif operation == Operation.LESS_EQUAL:
        for i in range(count):
            y[i] = a[i] <= b[i]
    elif operation == Operation.LOGICAL_AND:
        for i in range(count):
            y[i] = (a[i] != 0) & (b[i] != 0)
    elif operation == Operation.LOGICAL_OR:
        for i in range(count):
            y[i] = (a[i] != 0) | (b[i] != 0)
    elif operation == Operation.SELECT:
        for i in range(count):
            first, second = b[i], c[i]
            y[i] = first if a[i] else second
    else:
        return False
    return True


cdef void on_integers(Operation operation, integer* y, const char** x, Size count, bint saturates) noexcept nogil:
    cdef const integer* a = <const integer*>x[0]
    cdef const integer* b = <const integer*>x[1]
    cdef integer value, last_bit = 8 * sizeof(a[0]) - 1
    cdef Size i
    if saturates and operation == Operation.ADD:
        for i in range(count):
            y[i] = saturated_sum(a[i], b[i])
    elif saturates and operation == Operation.SUB:
        for i in range(count):
            y[i] = saturated_difference(a[i], b[i])
    elif saturates and operation == Operation.MUL:
        for i in range(count):
            y[i] = saturated_product(a[i], b[i])
    elif operation == Operation.DIV:
        for i in range(count):
            y[i] = quotient(a[i], b[i], saturates)
    elif operation == Operation.FMOD:
        for i in range(count):
            y[i] = remainder(a[i], b[i])
    elif operation == Operation.MOD:
        for i in range(count):
            y[i] = floored_remainder(a[i], b[i])
    elif operation == Operation.POW:
        for i in range(count):
            y[i] = power(a[i], b[i])
    elif operation == Operation.ABS:
        for i in range(count):
            y[i] = negated(a[i], saturates) if a[i] < 0 else a[i]
    elif operation == Operation.SIGN:
        for i in range(count):
            y[i] = (a[i] > 0) - (a[i] < 0)
    elif operation == Operation.BITWISE_AND:
        for i in range(count):
            y[i] = a[i] & b[i]
    elif operation == Operation.BITWISE_OR:
        for i in range(count):
            y[i] = a[i] | b[i]
    elif operation == Operation.BITWISE_XOR:
        for i in range(count):
            y[i] = a[i] ^ b[i]
    elif operation == Operation.SHIFT_LEFT:
        for i in range(count):
            y[i] = a[i] << (b[i] & last_bit) & -<integer>is_shift(b[i])
    elif operation == Operation.SHIFT_RIGHT:
        for i in range(count):
            value = a[i]
            y[i] = (value if is_shift(b[i]) else -(value < 0)) >> (b[i] & last_bit)
    else:
        on_numbers(operation, y, a, b, <const integer*>x[2], count)


cdef inline double on_a_double(Operation operation, double a, double b) noexcept nogil:
    """The operations that call the C library."""
    cdef double rest
    if operation == Operation.MOD:
        rest = math.fmod(a, b)
        return rest + b if rest and (rest < 0) != (b < 0) else math.copysign(rest, b)
    if operation == Operation.FMOD:
        return math.fmod(a, b)
    if operation == Operation.POW:
        return math.pow(a, b)
    if operation == Operation.SIGN:
        return math.copysign(1, a) if math.fabs(a) > 0 else a
    if operation == Operation.ERF:
        return math.erf(a)
    if operation == Operation.SIN:
        return math.sin(a)
    if operation == Operation.COS:
        return math.cos(a)
    if operation == Operation.TAN:
        return math.tan(a)
    if operation == Operation.ASIN:
        return math.asin(a)
    if operation == Operation.ACOS:
        return math.acos(a)
    if operation == Operation.ATAN:
        return math.atan(a)
    if operation == Operation.ASINH:
        return math.asinh(a)
    if operation == Operation.ACOSH:
        return math.acosh(a)
    if operation == Operation.ATANH:
        return math.atanh(a)
    return a * math.erfc(-a * math.M_SQRT1_2) / 2  # GELU


cdef void on_doubles(Operation operation, double* y, const char** x, Size count) noexcept nogil:
    cdef const double* a = <const double*>x[0]
    cdef const double* b = <const double*>x[1]
    cdef Size i
    if operation == Operation.DIV:
        for i in range(count):
            y[i] = a[i] / b[i]
    elif operation == Operation.ABS:
        for i in range(count):
            y[i] = math.fabs(a[i])
    elif operation == Operation.SQRT:
        for i in range(count):
            y[i] = math.sqrt(a[i])
    elif operation == Operation.FLOOR:
        for i in range(count):
            y[i] = math.floor(a[i])
    elif operation == Operation.CEIL:
        for i in range(count):
            y[i] = math.ceil(a[i])
    elif operation == Operation.ROUND:
        for i in range(count):
            y[i] = math.rint(a[i])
    elif operation == Operation.HARD_SWISH:
        for i in range(count):
            y[i] = a[i] * within(a[i] / 6 + 0.5, 0, 1)
    elif not (on_numbers(operation, y, a, b, <const double*>x[2], count) or on_exponentials(operation, y, a, b, count)):
        for i in range(count):
            y[i] = on_a_double(operation, a[i], b[i])
