# Gathers, scatters and the search for keys.

include "../simd/items.pxi"

cdef enum:
    MOST_AXES = 8
    ROWS_AHEAD = 12  # rows lie anywhere, so the processor cannot guess the next ones
    NEAREST_CACHE_BYTES = 16384
    UPDATES = 8
    SEARCHES = 64  # at a time, so that their cache misses overlap

cpdef enum Update:
    REPLACE
    ADD
    MUL
    MAX
    MIN

# The Space is that of the picked elements. An index has a part for each of the data's indexed axes.
cdef struct Indexing:
    Space space
    Blocks blocks
    Operand data
    Operand indices
    Operand picked
    Size parts
    Size part_stride
    Size lengths[MOST_AXES]
    Size strides[MOST_AXES]
    bint from_end
    bint fills
    uint64_t fill
    Update update
    char kind

# What a loop needs to follow indices of one part, in registers.
cdef struct Axis:
    Size length
    Size stride
    Size end  # what a negative index counts from
    bint wide


cdef inline Axis axis_of(const Indexing* self, Size part) noexcept nogil:
    cdef Size length = self.lengths[part]
    return Axis(length, self.strides[part], length if self.from_end else 0, self.indices.encoding.item_size == 8)


cdef inline bint is_plain(const Indexing* self) noexcept nogil:
    """Whether a row of indices picks among the elements of one contiguous row, which has loops of its own."""
    return (
        self.parts == 1 and self.strides[0] == 1 and self.data.column == 0
        and self.indices.column == 1 and self.picked.column == 1
    )


cdef inline Axis plain(Axis axis, bint wide) noexcept nogil:
    return Axis(axis.length, 1, axis.end, wide)


cdef inline bint follow(Axis axis, const char* indices, Size place, Size* offset) noexcept nogil:
    """Add to `offset` the way to the index at `place`, if that is in range."""
    cdef int64_t index = (<const int64_t*>indices)[place] if axis.wide else (<const int32_t*>indices)[place]
    if RARELY(<uint64_t>index >= <uint64_t>axis.length):
        index = <uint64_t>index + axis.end
        if <uint64_t>index >= <uint64_t>axis.length:
            return False
    offset[0] += index * axis.stride
    return True


cdef inline bint follow_all(const Indexing* self, const char* indices, Size place, Size* offset) noexcept nogil:
    cdef Size part
    for part in range(self.parts):
        if not follow(axis_of(self, part), indices, place + part * self.part_stride, offset):
            return False
    return True


cdef inline void prefetch_row(const Indexing* self, const char* data, const char* indices, Size row) noexcept nogil:
    cdef Size offset = row * self.data.row
    if follow_all(self, indices, row * self.indices.row, &offset):
        prefetch(data + offset * self.data.encoding.item_size)
        prefetch(data + offset * self.data.encoding.item_size + min(64, self.space.columns))


cdef inline void prefetch_line(const Indexing* self, const char* line) noexcept nogil:
    """Ask in order for a plain row that the indices would soon touch all over."""
    cdef Size i, size = self.lengths[0] * self.data.encoding.item_size
    if self.data.row and size <= min(<Size>NEAREST_CACHE_BYTES, 32 * self.space.columns):
        for i in range(ceil_div(size, 64)):
            prefetch(line + 64 * i)


cdef inline void copy_row(Bits* to, Size to_step, Bits* of, Size of_step, Size count) noexcept nogil:
    cdef Size x
    if to_step != 1 or of_step != 1 or count < 4:
        for x in range(count):
            to[x * to_step] = of[x * of_step]
    elif sizeof(Bits) >= sizeof(float):
        copy_floats(<float*>to, <const float*>of, count * sizeof(Bits) // sizeof(float))
    else:
        memcpy(to, of, count * sizeof(Bits))


cdef inline bint gather_along(
    const Indexing* self, Axis axis, bint is_plain, Bits* row, Bits* data, char* indices, Size count
) noexcept nogil:
    cdef Size step = 1 if is_plain else self.picked.column, index_step = 1 if is_plain else self.indices.column
    cdef Size x, offset, place, data_step = 0 if is_plain else self.data.column
    cdef bint valid = True, single = is_plain or self.parts == 1
    for x in range(count):
        offset, place = x * data_step, x * index_step
        if follow(axis, indices, place, &offset) if single else follow_all(self, indices, place, &offset):
            row[x * step] = data[offset]
        else:
            row[x * step], valid = <Bits>self.fill, False
    return valid


cdef bint gather_row(const Indexing* self, Bits* row, Bits* data, char* indices, Size count) noexcept nogil:
    cdef Axis axis = axis_of(self, 0)
    if not is_plain(self):
        return gather_along(self, axis, False, row, data, indices, count)
    prefetch_line(self, <char*>data)
    if axis.wide:
        return gather_along(self, plain(axis, True), True, row, data, indices, count)
    return gather_along(self, plain(axis, False), True, row, data, indices, count)


cdef bint gather_block(const Indexing* self, Bits* picked, Bits* data, char* indices, Region region) noexcept nogil:
    """Returns whether every index is in range."""
    cdef Size data_step = self.data.column, index_step = self.indices.column, step = self.picked.column
    cdef Bits fill = <Bits>self.fill
    cdef bint valid = True
    cdef Size y, offset, place
    cdef Bits* row
    for y in range(region.rows):
        row, offset, place = picked + y * self.picked.row, y * self.data.row, y * self.indices.row
        if index_step == 0:
            if y + ROWS_AHEAD < region.rows:
                prefetch_row(self, <char*>data, indices, y + ROWS_AHEAD)
            if follow_all(self, indices, place, &offset):
                copy_row(row, step, data + offset, data_step, region.columns)
            else:
                copy_row(row, step, &fill, 0, region.columns)
                valid = False
        else:
            place *= self.indices.encoding.item_size
            valid &= gather_row(self, row, data + offset, indices + place, region.columns)
    return valid


cdef void gather(const Indexing* self, Context* context, Size begin, Size end) noexcept nogil:
    cdef Size size = self.data.encoding.item_size
    cdef Size unit
    cdef bint valid
    for unit in range(begin, end):
        region = region_of(&self.space, &self.blocks, unit)
        picked = start_of(&self.picked, &self.space, &region, context)
        data = start_of(&self.data, &self.space, &region, context)
        indices = start_of(&self.indices, &self.space, &region, context)
        if size == 1:
            valid = gather_block(self, <uint8_t*>picked, <uint8_t*>data, indices, region)
        elif size == 2:
            valid = gather_block(self, <uint16_t*>picked, <uint16_t*>data, indices, region)
        elif size == 4:
            valid = gather_block(self, <uint32_t*>picked, <uint32_t*>data, indices, region)
        else:
            valid = gather_block(self, <uint64_t*>picked, <uint64_t*>data, indices, region)
        if not valid and not self.fills:
            context.bad_data = True


cdef inline Number updated(Update update, Number old, Number new) noexcept nogil:
    if update == ADD or update == MUL:
        if Number is float or Number is double:
            return old + new if update == ADD else old * new
        else:
            return <Number>(<uint64_t>old + <uint64_t>new if update == ADD else <uint64_t>old * <uint64_t>new)
    if update == MAX:
        return old if old > new or old != old else new
    return old if update == MIN and (old < new or old != old) else new


cdef inline void update_row(Update update, Number* to, Number* of, Size count) noexcept nogil:
    cdef Size x
    for x in range(count):
        to[x] = updated(update, to[x], of[x])


cdef inline bint scatter_some(
    const Indexing* self, Update update, Axis axis, bint is_plain, Number* data, Number* row, char* indices, Size first,
    int count,
) noexcept nogil:
    """It follows all the indices first, as a load may have to wait for the address of every store before it."""
    cdef Size step = 1 if is_plain else self.picked.column, index_step = 1 if is_plain else self.indices.column
    cdef Size offset, place, data_step = 0 if is_plain else self.data.column
    cdef bint single = is_plain or self.parts == 1
    cdef Size offsets[UPDATES]
    cdef int i
    for i in range(count):
        offset, place = (first + i) * data_step, (first + i) * index_step
        if not (follow(axis, indices, place, &offset) if single else follow_all(self, indices, place, &offset)):
            return False
        offsets[i] = offset
    for i in range(count):
        data[offsets[i]] = updated(update, data[offsets[i]], row[(first + i) * step])
    return True


cdef inline bint scatter_along(
    const Indexing* self, Update update, Axis axis, bint is_plain, Number* data, Number* row, char* indices, Size count
) noexcept nogil:
    cdef Size x, groups = count // UPDATES if is_plain else 0
    for x in range(groups):
        if not scatter_some(self, update, axis, is_plain, data, row, indices, x * UPDATES, UPDATES):
            return False
    for x in range(groups * UPDATES, count):
        if not scatter_some(self, update, axis, is_plain, data, row, indices, x, 1):
            return False
    return True


cdef bint scatter_row(const Indexing* self, Number* data, Number* row, char* indices, Size count) noexcept nogil:
    cdef Axis axis = axis_of(self, 0)
    cdef bint usual = is_plain(self) and axis.wide
    if usual:
        prefetch_line(self, <char*>data)
    if self.update == REPLACE and usual:
        return scatter_along(self, REPLACE, plain(axis, True), True, data, row, indices, count)
    if self.update == ADD and usual:
        return scatter_along(self, ADD, plain(axis, True), True, data, row, indices, count)
    if self.update == REPLACE:
        return scatter_along(self, REPLACE, axis, False, data, row, indices, count)
    if self.update == ADD:
        return scatter_along(self, ADD, axis, False, data, row, indices, count)
    return scatter_along(self, self.update, axis, False, data, row, indices, count)


cdef bint scatter_block(const Indexing* self, Number* data, char* picked, char* indices, Region region) noexcept nogil:
    """Returns whether every index is in range."""
    cdef Size y, offset, place
    cdef bint valid = True
    cdef Number* row
    for y in range(region.rows):
        row, offset, place = <Number*>picked + y * self.picked.row, y * self.data.row, y * self.indices.row
        if self.indices.column or not self.data.column == self.picked.column == 1:
            place *= self.indices.encoding.item_size
            valid &= scatter_row(self, data + offset, row, indices + place, region.columns)
            continue
        if y + ROWS_AHEAD < region.rows:
            prefetch_row(self, <char*>data, indices, y + ROWS_AHEAD)
        if not follow_all(self, indices, place, &offset):
            return False
        if self.update == REPLACE:
            memcpy(data + offset, row, region.columns * sizeof(Number))
        elif self.update == ADD:
            update_row(ADD, data + offset, row, region.columns)
        else:
            update_row(self.update, data + offset, row, region.columns)
    return valid


cdef void scatter(const Indexing* self, Context* context, Size begin, Size end) noexcept nogil:
    """Updates that could meet in one place are all in one block, which takes them in order."""
    cdef Size size = self.data.encoding.item_size
    cdef bint valid, is_signed = self.kind == c"i"
    cdef Size unit
    for unit in range(begin, end):
        region = region_of(&self.space, &self.blocks, unit)
        picked = start_of(&self.picked, &self.space, &region, context)
        data = start_of(&self.data, &self.space, &region, context)
        indices = start_of(&self.indices, &self.space, &region, context)
        if self.kind == c"f" and size == 4:
            valid = scatter_block(self, <float*>data, picked, indices, region)
        elif self.kind == c"f" and size == 8:
            valid = scatter_block(self, <double*>data, picked, indices, region)
        elif size == 1 and is_signed:
            valid = scatter_block(self, <int8_t*>data, picked, indices, region)
        elif size == 1:
            valid = scatter_block(self, <uint8_t*>data, picked, indices, region)
        elif size == 2 and is_signed:
            valid = scatter_block(self, <int16_t*>data, picked, indices, region)
        elif size == 2:
            valid = scatter_block(self, <uint16_t*>data, picked, indices, region)
        elif size == 4 and is_signed:
            valid = scatter_block(self, <int32_t*>data, picked, indices, region)
        elif size == 4:
            valid = scatter_block(self, <uint32_t*>data, picked, indices, region)
        elif is_signed:
            valid = scatter_block(self, <int64_t*>data, picked, indices, region)
        else:
            valid = scatter_block(self, <uint64_t*>data, picked, indices, region)
        if not valid:
            context.bad_data = True


# Dense tensors. A unit is a lookup.
cdef struct Search:
    Operand lookups
    Operand keys
    Operand rows
    Operand found
    Operand hits
    Size key_count

ctypedef fused Key:
    int32_t
    int64_t


cdef void search_among(const Search* self, Key* keys, Context* context, Size begin, Size end) noexcept nogil:
    cdef Key* lookups = <Key*>base_of(&self.lookups, context)
    cdef int32_t* rows = <int32_t*>base_of(&self.rows, context)
    cdef int32_t* found = <int32_t*>base_of(&self.found, context)
    cdef uint8_t* hits = <uint8_t*>base_of(&self.hits, context)
    cdef int32_t last[SEARCHES]  # the last key not above the lookup is among `left` keys from here on
    cdef int32_t left, half, hit
    cdef Size count, i
    while begin < end:
        count, left = min(end - begin, <Size>SEARCHES), self.key_count
        memset(last, 0, sizeof(last))
        while left > 1:
            half = left // 2
            for i in range(count):
                last[i] += half & -<int32_t>(keys[last[i] + half] <= lookups[begin + i])
            left -= half
        for i in range(count):
            hit = keys[last[i]] == lookups[begin + i]
            found[begin + i], hits[begin + i] = rows[last[i]] | (hit - 1), hit
        begin += count


cdef void search(const Search* self, Context* context, Size begin, Size end) noexcept nogil:
    if self.keys.encoding.item_size == 4:
        search_among(self, <int32_t*>base_of(&self.keys, context), context, begin, end)
    else:
        search_among(self, <int64_t*>base_of(&self.keys, context), context, begin, end)


def pack_indexing(Indexing fields):
    return (<char*>&fields)[:sizeof(fields)]


def pack_search(Search fields):
    return (<char*>&fields)[:sizeof(fields)]


kernels = {"gather": <size_t>gather, "scatter": <size_t>scatter, "search": <size_t>search}
