cdef extern from "vector/vector.h" nogil:
    enum:
        LANES
        REGISTERS
        TILE_VECTORS  # the widest GEMM tile
        FACTOR_LANES  # how many factors `fma_factor` takes from one load
        FACTOR_BYTES  # of the narrow tile's factors
        FACTORS_ARE_FLOATS
    const char* FACTOR_TYPE

    # Declared as a number so that Cython passes + - * / on to C, where they work lane by lane.
    ctypedef float vec
    ctypedef int ivec
    ctypedef double dvec

    vec load(const float* p)
    vec load_once(const float* p)  # where the compiler would load again for each use
    void store(float* p, vec v)
    # These two touch only the first n > 0 floats; n may exceed LANES.
    vec load_first(const float* p, Size n, vec fill)
    void store_first(float* p, vec v, Size n)
    vec splat(float x)
    vec splat_pair(const float* p)  # p[0], p[1], p[0], ...
    vec add_pairs(vec a, vec b)  # with 16 lanes only: a0 + a1, a2 + a3, ..., b0 + b1, ...
    # These two take each pair of lanes as a double.
    vec add_doubles(vec a, vec b)
    vec fma_doubles(vec a, vec b, vec c)
    void prefetch(const void* p)
    void prefetch_to_write(const void* p)
    void prefetch_far(const void* p)

    vec fma "fma_"(vec a, vec b, vec c)
    vec fma_into(vec sum, vec a, vec b)  # the same, for a sum that should stay in its register
    # sum + weights * factors[lane], where `lanes` factors may be read. `dot` is the same for words of narrow ones.
    vec fma_factor(vec sum, vec weights, const float* factors, int lane, int lanes)
    vec dot(vec sum, vec weights, const float* factors, int lane, int lanes)
    vec begin_dot(const float* initial)
    vec end_dot(vec sum, const float* initial)
    # A NaN in x stays NaN. Only `maximum` keeps a NaN from either side.
    vec at_least(vec x, vec low)
    vec at_most(vec x, vec high)
    vec maximum(vec a, vec b)
    vec absolute(vec x)
    vec square_root(vec x)
    vec if_less(vec a, vec b, vec yes, vec no)
    vec if_equal(vec a, vec b, vec yes, vec no)
    bint any_less(vec a, vec b)
    # x * 2 ** floor(exponent), and exponent - floor(exponent), for what `within_exponents` returns.
    vec times_power_of_two(vec x, vec exponent)
    vec fraction(vec exponent)
    vec within_exponents(vec exponent)
    # The first and second half of a0, b0, a1, b1, ...
    vec zip_low(vec a, vec b)
    vec zip_high(vec a, vec b)

    void need_now(vec x)  # keeps the compiler from putting off the work that leads to x
    vec unless_nan(vec x)  # zero in its place
    ivec bits_of(vec x)
    vec from_bits(ivec x)
    vec to_floats(ivec x)
    dvec to_doubles(vec x)
    vec to_singles(dvec x)
    dvec wide_fma(dvec a, dvec b, dvec c)  # each may also be a number
    ivec to_halves(vec x)
    # The first n > 0 lanes, from unsigned bytes, or cut to their low 8 or 16 bits.
    ivec load_bytes(const void* p, Size n)
    void store_bytes(void* p, ivec v, Size n)
    void store_halves(void* p, ivec v, Size n)

cdef enum:
    ROUNDER = 12582912  # 1.5 * 2 ** 23: adding it drops a float's fraction


cdef inline vec zero() noexcept nogil:
    return splat(0)


cdef inline vec minimum(vec a, vec b) noexcept nogil:
    return -maximum(-a, -b)


cdef inline vec clamp(vec x, vec low, vec high) noexcept nogil:
    return at_most(at_least(x, low), high)


cdef inline Size ceil_div(Size a, Size b) noexcept nogil:
    return (a + b - 1) // b


cdef inline void copy_floats(float* target, const float* source, Size count) noexcept nogil:
    cdef Size i = 0
    while i + LANES <= count:
        store(target + i, load(source + i))
        i += LANES
    if i < count:
        store_first(target + i, load_first(source + i, count - i, zero()), count - i)
