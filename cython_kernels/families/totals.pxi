# Sums and products of lines, final or running. Elements are widened a stretch at a time to the type of the total.

include "../simd/items.pxi"

cdef enum:
    STRETCH = 1280  # not a power of two, or arrays this far apart would compete for one cache set
    WIDEST_RUN = 16384  # lines of `run_in_floats`
    CHAINS = 32  # independent totals along a line
    DEPTH = 8  # terms that each of many totals takes in one go

cpdef enum Term:
    SUMMAND
    SQUARE
    FACTOR
    WIDE_SUMMAND  # of 64 bits, whose upper halves are totalled as well, to tell how often the total has wrapped

# A uint64_t wraps, which serves signed integers too. An int128 is exact as far as 64 bits go.
ctypedef fused Total:
    double
    uint64_t
    int128

cdef struct Totals:
    Lines lines
    Term term
    bint may_overflow  # 64 bits, and must not wrap
    bint saturates
    Size divisor
    bint running
    bint exclusive
    bint in_floats  # whether `run_in_floats` serves


cdef inline void widen_from(Total* to, Number* of, Size step, Size count) noexcept nogil:
    cdef Size i
    if step == 1:
        for i in range(count):
            to[i] = <Total>of[i]
    else:
        for i in range(count):
            to[i] = <Total>of[i * step]


cdef void widen(const Lines* lines, Total* to, char* source, Size place, Size step, Size count) noexcept nogil:
    cdef Size size = lines.source.encoding.item_size
    cdef bint is_signed = lines.kind == c"i"
    if Total is double:
        if size == 4:
            widen_from(to, <float*>source + place, step, count)
        else:
            widen_from(to, <double*>source + place, step, count)
    elif size == 1 and is_signed:
        widen_from(to, <int8_t*>source + place, step, count)
    elif size == 1:
        widen_from(to, <uint8_t*>source + place, step, count)
    elif size == 2 and is_signed:
        widen_from(to, <int16_t*>source + place, step, count)
    elif size == 2:
        widen_from(to, <uint16_t*>source + place, step, count)
    elif size == 4 and is_signed:
        widen_from(to, <int32_t*>source + place, step, count)
    elif size == 4:
        widen_from(to, <uint32_t*>source + place, step, count)
    elif is_signed:
        widen_from(to, <int64_t*>source + place, step, count)
    else:
        widen_from(to, <uint64_t*>source + place, step, count)


cdef inline Total* widened(
    const Lines* lines, Total* to, char* source, Size place, Size step, Size count
) noexcept nogil:
    """The elements as totals, which they may be already."""
    if lines.source.encoding.item_size == sizeof(Total) and step == 1:
        return <Total*>source + place
    widen(lines, to, source, place, step, count)
    return to


cdef inline void narrow_to(Number* to, Size step, Total* of, Size count) noexcept nogil:
    cdef Size i
    if step == 1:
        for i in range(count):
            to[i] = <Number>of[i]
    else:
        for i in range(count):
            to[i * step] = <Number>of[i]


cdef void narrow(const Lines* lines, char* output, Size place, Size step, Total* of, Size count) noexcept nogil:
    cdef Size size = lines.output.encoding.item_size
    if Total is double:
        if size == 4:
            narrow_to(<float*>output + place, step, of, count)
        else:
            narrow_to(<double*>output + place, step, of, count)
    elif size == 1:
        narrow_to(<uint8_t*>output + place, step, of, count)
    elif size == 2:
        narrow_to(<uint16_t*>output + place, step, of, count)
    elif size == 4:
        narrow_to(<uint32_t*>output + place, step, of, count)
    else:
        narrow_to(<uint64_t*>output + place, step, of, count)


cdef inline Total product(Total a, Total b) noexcept nogil:
    cdef uint128 size
    if Total is int128:
        # Beyond 64 bits, only the sign matters, and whether a zero follows.
        size = min(<uint128>(-a if a < 0 else a) * <uint128>(-b if b < 0 else b), <uint128><uint64_t>-1)
        return -<int128>size if (a < 0) != (b < 0) else <int128>size
    else:
        return a * b


cdef inline Total with_term(Term term, Total total, Total value) noexcept nogil:
    if term == FACTOR:
        return product(total, value)
    return total + (product(value, value) if term == SQUARE else value)


cdef inline void take_in(
    const Totals* self, Term term, Total* totals, Size count, Total* values, Size step, Size depth
) noexcept nogil:
    """Each total takes `depth` values that lie `step` apart. Those of the upper halves lie `STRETCH` further on."""
    cdef uint64_t upper, bias = <uint64_t>(self.lines.kind == c"i") << 63
    cdef Total total
    cdef Size i, j
    for i in range(count):
        total = totals[i]
        for j in range(depth):
            total = with_term(term, total, values[i + j * step])
        if Total is uint64_t:
            if term == WIDE_SUMMAND:
                upper = totals[STRETCH + i]
                for j in range(depth):
                    upper += (values[i + j * step] ^ bias) >> 32
                totals[STRETCH + i] = upper
        totals[i] = total


cdef inline void start(Term term, Total* totals, Size count) noexcept nogil:
    cdef Size i
    for i in range(count):
        totals[i] = term == FACTOR
    if term == WIDE_SUMMAND:
        memset(totals + STRETCH, 0, count * sizeof(Total))


cdef inline void finish(const Totals* self, Term term, Total* totals, Size count) noexcept nogil:
    cdef bint is_signed = self.lines.kind == c"i"
    cdef uint64_t high = <uint64_t>-1 >> (64 - 8 * self.lines.output.encoding.item_size + is_signed)
    cdef int64_t low = ~high if is_signed else 0
    cdef Size i, divisor = self.divisor
    cdef int128 exact
    for i in range(count):
        if Total is double:
            totals[i] /= divisor
        elif Total is int128:
            totals[i] = min(max(totals[i], <int128>low), <int128>high)
        elif term == WIDE_SUMMAND:
            exact = <int128>totals[STRETCH + i] - (<int128>(self.lines.space.columns * is_signed) << 31)
            exact *= <int128>1 << 32
            exact += <uint64_t>(totals[i] - <uint64_t>exact)
            totals[i] = min(max(exact if divisor == 1 else exact // divisor, <int128>low), <int128>high)
        elif divisor != 1:
            totals[i] = <int64_t>totals[i] // divisor
        elif self.saturates:
            totals[i] = min(max(<int64_t>totals[i], low), <int64_t>high)


cdef inline void total_line(const Totals* self, Term term, Total* total, Total* spare, char* line) noexcept nogil:
    cdef const Lines* lines = &self.lines
    cdef Size length = lines.space.columns, step = lines.source.column
    cdef Total[STRETCH + CHAINS] own
    cdef Total* chains = own  # which the compiler knows to lie apart from the values
    cdef Total* values = spare
    cdef Size stretch, i, count = 0, width = CHAINS
    start(term, chains, CHAINS)
    for stretch in range(ceil_div(length, STRETCH)):
        count = min(length - stretch * STRETCH, STRETCH)
        values = widened(lines, spare, line, stretch * STRETCH * step, step, count)
        for i in range(count // CHAINS):
            take_in(self, term, chains, CHAINS, values + i * CHAINS, 0, 1)
    take_in(self, term, chains, count % CHAINS, values + count - count % CHAINS, 0, 1)
    while width > 1:
        width //= 2
        take_in(self, FACTOR if term == FACTOR else SUMMAND, chains, width, chains + width, 0, 1)
        if term == WIDE_SUMMAND:
            take_in(self, SUMMAND, chains + STRETCH, width, chains + STRETCH + width, 0, 1)
    total[0] = chains[0]
    if term == WIDE_SUMMAND:
        total[STRETCH] = chains[STRETCH]


cdef inline void run_along(
    const Totals* self, Term term, Total* values, char* output, char* source, Size row
) noexcept nogil:
    """Four elements are first combined among themselves, so that only one operation waits for the total so far."""
    cdef const Lines* lines = &self.lines
    cdef Size length = lines.space.columns, step = lines.source.column
    cdef Total total = term == FACTOR
    cdef Total part
    cdef Size stretch, first, count, group, i
    for stretch in range(ceil_div(length, STRETCH)):
        first, count = stretch * STRETCH, min(length - stretch * STRETCH, STRETCH)
        widen(lines, values + 1, source, row * lines.source.row + first * step, step, count)
        values[0] = total
        for group in range(count // 4):
            part = values[4 * group + 1]
            values[4 * group + 1] = with_term(term, total, part)
            for i in range(2, 5):
                part = with_term(term, part, values[4 * group + i])
                values[4 * group + i] = with_term(term, total, part)
            total = with_term(term, total, part)
        for i in range(count // 4 * 4, count):
            values[i + 1] = total = with_term(term, total, values[i + 1])
        first = row * lines.output.row + first * lines.output.column
        narrow(lines, output, first, lines.output.column, values + (not self.exclusive), count)


cdef inline void total_side_by_side(
    const Totals* self, Term term, Total* totals, Total* spare, char* output, char* source, Size rows
) noexcept nogil:
    cdef const Lines* lines = &self.lines
    cdef Size i, done = 0, step = lines.source.column, size = lines.source.encoding.item_size
    start(term, totals, rows)
    if size == sizeof(Total) and lines.source.row == 1 and not self.running:
        done = lines.space.columns // DEPTH * DEPTH
        for i in range(done // DEPTH):
            take_in(self, term, totals, rows, <Total*>source + i * DEPTH * step, step, DEPTH)
    for i in range(done, lines.space.columns):
        if self.exclusive:
            narrow(lines, output, i * lines.output.column, lines.output.row, totals, rows)
        take_in(self, term, totals, rows, widened(lines, spare, source, i * step, lines.source.row, rows), 0, 1)
        if self.running and not self.exclusive:
            narrow(lines, output, i * lines.output.column, lines.output.row, totals, rows)


cdef inline void total_lines(
    const Totals* self, Term term, Total* totals, char* output, char* source, Size rows
) noexcept nogil:
    """At most STRETCH lines."""
    cdef const Lines* lines = &self.lines
    cdef Total* spare = totals + 2 * STRETCH
    cdef Size i
    if lines.side_by_side:
        total_side_by_side(self, term, totals, spare, output, source, rows)
    elif self.running:
        for i in range(rows):
            run_along(self, term, spare, output, source, i)
    else:
        for i in range(rows):
            total_line(self, term, totals + i, spare, source + i * lines.source.row * lines.source.encoding.item_size)
    if not self.running:
        finish(self, term, totals, rows)
        narrow(lines, output, 0, lines.output.row, totals, rows)


cdef void total_block(const Totals* self, Total* memory, char* output, char* source, Size rows) noexcept nogil:
    if self.term == FACTOR:
        total_lines(self, FACTOR, memory, output, source, rows)
    elif self.term == SQUARE:
        total_lines(self, SQUARE, memory, output, source, rows)
    elif Total is uint64_t and self.term == WIDE_SUMMAND:
        total_lines(self, WIDE_SUMMAND, memory, output, source, rows)
    elif Total is not int128:
        total_lines(self, SUMMAND, memory, output, source, rows)


cdef void run_in_floats(const Totals* self, double* totals, float* output, float* source, Size rows) noexcept nogil:
    """Inclusive running sums of contiguous lines side by side, in one pass."""
    cdef Size _, i
    memset(totals, 0, rows * sizeof(double))
    for _ in range(self.lines.space.columns):
        for i in range(rows):
            totals[i] += source[i]
            output[i] = <float>totals[i]
        source, output = source + self.lines.source.column, output + self.lines.output.column


cdef void totals(const Totals* self, Context* context, Size begin, Size end) noexcept nogil:
    """Totals and widened elements lie in the interpreter's blocks, which no program needs meanwhile."""
    cdef const Lines* lines = &self.lines
    cdef Size unit, rows
    for unit in range(begin, end):
        region = region_of(&lines.space, &lines.blocks, unit)
        while region.rows:
            source = start_of(&lines.source, &lines.space, &region, context)
            output = start_of(&lines.output, &lines.space, &region, context)
            rows = min(region.rows, <Size>(WIDEST_RUN if self.in_floats else STRETCH))
            if self.in_floats:
                run_in_floats(self, <double*>context.values, <float*>output, <float*>source, rows)
            elif lines.kind == c"f":
                total_block(self, <double*>context.values, output, source, rows)
            elif self.may_overflow and self.term != WIDE_SUMMAND:
                total_block(self, <int128*>context.values, output, source, rows)
            else:
                total_block(self, <uint64_t*>context.values, output, source, rows)
            region.row += rows
            region.rows -= rows


def pack_totals(Totals fields):
    return (<char*>&fields)[:sizeof(fields)]


kernels = {"totals": <size_t>totals}
