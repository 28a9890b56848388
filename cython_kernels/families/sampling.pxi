# Reading images at places that the data chooses: the bins of regions, and single points. nodes/regions.py defines
# the taps of a bin, and this file takes the same float32 steps, none of them fused.

from libc.math cimport INFINITY, NAN, ceilf, fabsf, floorf, roundf

from graphdsl.cython_kernels.arguments cimport *

include "../simd/vector.pxi"
include "../simd/across.pxi"
include "../simd/spaces.pxi"

cdef enum:
    BLOCK_VECTORS = 4
    CACHED_PIXELS = 250000

# Images have planes[0] between images and planes[1] between channels, and so have the outputs of both kernels.
cdef struct Images:
    Operand pixels
    Size count
    Size channels
    Size size[2]  # width, height

cdef struct Regions:
    Images images
    Operand regions
    Operand output
    Size bins[2]
    Size most_taps[2]
    Size sampling_ratio
    float spatial_scale
    float farthest
    bint interpolates
    bint aligned
    bint averages
    bint along_rows

cdef struct Points:
    Images images
    Operand x
    Operand y
    Operand output
    Size count
    Size per_unit
    bint by_channels

cdef struct Tap:
    Size pixel
    float weight

cdef struct Taps:
    Tap* first
    Tap* end


cdef inline void combine_block(
    const Images* images, const float* image, Taps rows, Taps columns, bint averages, float* output, Size left,
    int vectors, bint contiguous,
) noexcept nogil:
    """One pixel of the output, for this many vectors of channels. A single vector has only `left` of them."""
    cdef vec totals[BLOCK_VECTORS]
    cdef vec across[BLOCK_VECTORS]
    cdef vec value, neutral = zero() if averages else splat(-INFINITY)
    cdef vec wanted = splat(left) - to_floats(lane_numbers())
    cdef const float* pixel
    cdef Size row, column
    cdef int v
    for v in range(vectors):
        totals[v] = neutral if rows.first != rows.end and columns.first != columns.end else zero()
    for row in range(rows.end - rows.first if columns.first != columns.end else 0):
        for v in range(vectors):
            across[v] = neutral
        for column in range(columns.end - columns.first):
            pixel = image + rows.first[row].pixel * images.pixels.row
            pixel += columns.first[column].pixel * images.pixels.column
            for v in range(vectors):
                if not contiguous:
                    value = gather(pixel, lane_numbers() * <int>images.pixels.planes[1], wanted)
                else:
                    value = load(pixel + v * LANES) if vectors > 1 else load_first(pixel, left, zero())
                value = value * splat(columns.first[column].weight)
                across[v] = across[v] + value if averages else maximum(across[v], value)
        for v in range(vectors):
            value = across[v] * splat(rows.first[row].weight)
            totals[v] = totals[v] + value if averages else maximum(totals[v], value)
    for v in range(vectors):
        store_first(output + v * LANES, totals[v], LANES if vectors > 1 else left)


cdef inline void combine(
    const Images* images, const float* image, Taps rows, Taps columns, bint averages, float* output
) noexcept nogil:
    cdef Size at = 0, count = images.channels, step = images.pixels.planes[1]
    while at < count:
        if step != 1 and count > 1:
            combine_block(images, image + at * step, rows, columns, averages, output + at, count - at, 1, False)
            at += LANES
        elif count - at >= BLOCK_VECTORS * LANES:
            combine_block(images, image + at, rows, columns, averages, output + at, 0, BLOCK_VECTORS, True)
            at += BLOCK_VECTORS * LANES
        else:
            combine_block(images, image + at, rows, columns, averages, output + at, count - at, 1, True)
            at += LANES


cdef inline void pool_along_rows(
    const Regions* self, const float* image, Taps rows, const Taps* bins, float* output
) noexcept nogil:
    """A row of bins whose taps are runs of pixels with no weights, a channel at a time."""
    cdef Size channel, column, row, vector, width
    cdef const float* pixels
    cdef const float* line
    cdef vec best
    for channel in range(self.images.channels):
        for column in range(self.bins[0]):
            width = bins[column].end - bins[column].first
            best = splat(-INFINITY) if width and rows.first != rows.end else zero()
            for vector in range(ceil_div(width, LANES)):
                pixels = image + bins[column].first[vector * LANES].pixel
                for row in range(rows.end - rows.first):
                    line = pixels + rows.first[row].pixel * self.images.pixels.row
                    best = maximum(best, load_first(line, width - vector * LANES, splat(-INFINITY)))
            output[column * self.output.column] = NAN if has_nan(best) else largest(best)
        image += self.images.pixels.planes[1]
        output += self.output.planes[1]


cdef inline void add_tap(Taps* taps, Size pixel, float weight, bint merges) noexcept nogil:
    cdef Size back
    for back in range(min(2, taps.end - taps.first) if merges else 0, 0, -1):
        if taps.end[-back].pixel == pixel:
            taps.end[-back].weight += weight
            return
    taps.end[0] = Tap(pixel, weight)
    taps.end += 1


cdef inline float position(float start, float step, Size sample, Size count) noexcept nogil:
    return start + (<float>sample + <float>0.5) * step / <float>count


cdef inline void add_samples(const Regions* self, Taps* taps, float start, float step, Size size) noexcept nogil:
    cdef Size count = self.sampling_ratio or max(0, <Size>ceilf(step))
    cdef Size sample, first = 0, last = 0 if self.sampling_ratio else count, inside = 0
    cdef float at, fraction, divisor = count if self.averages else 1
    while first < last:  # skips what may be millions of samples before the image
        sample = (first + last) // 2
        if position(start, step, sample, count) < -1:
            first = sample + 1
        else:
            last = sample
    for sample in range(first, count):
        at = position(start, step, sample, count)
        if at > size and not self.sampling_ratio:
            break
        if -1 <= at <= size:
            at = min(max(at, <float>0), <float>(size - 1))
            fraction = at - floorf(at)
            add_tap(taps, <Size>at, (<float>1 - fraction) / divisor, self.averages)
            add_tap(taps, min(<Size>at + 1, size - 1), fraction / divisor, self.averages)
            inside += 1
    if inside < count and not self.averages:
        add_tap(taps, 0, 0, False)


cdef void find_taps(const Regions* self, Size axis, float low, float high, Taps* bins, Tap* memory) noexcept nogil:
    cdef Size index, pixel, first = <Size>roundf(low), size = self.images.size[axis]
    cdef float step, count = self.bins[axis]
    if not self.interpolates:
        step = <float>max(<Size>roundf(high) - first + 1, 1) / count
    elif self.aligned:
        low, high = low - <float>0.5, high - <float>0.5
        step = (high - low) / count
    else:
        step = max(high - low, <float>1) / count
    for index in range(self.bins[axis]):
        bins[index] = Taps(memory, memory)
        if self.interpolates:
            add_samples(self, bins + index, low + <float>index * step, step, size)
        else:
            for pixel in range(
                max(first + <Size>floorf(<float>index * step), 0),
                min(first + <Size>ceilf(<float>(index + 1) * step), size),
            ):
                add_tap(bins + index, pixel, 1, False)
        memory = bins[index].end


cdef inline bint stage(const Regions* self, const float* region, Taps* bins) noexcept nogil:
    """Finds the taps of each column of bins and then of each row, unless the region is bad."""
    cdef Tap* memory = <Tap*>(bins + self.bins[0] + self.bins[1])
    cdef float corners[4]
    cdef Size i
    if not (0 <= region[0] < self.images.count and region[0] == floorf(region[0])):
        return False
    for i in range(4):
        corners[i] = region[(i + 1) * self.regions.column] * self.spatial_scale
        if not fabsf(corners[i]) <= self.farthest:
            return False
    find_taps(self, 0, corners[0], corners[2], bins, memory)
    find_taps(self, 1, corners[1], corners[3], bins + self.bins[0], memory + self.most_taps[0])
    return True


cdef void regions(const Regions* self, Context* context, Size begin, Size end) noexcept nogil:
    """A unit is one row of a region's bins."""
    cdef Taps* bins = <Taps*>context.scratch
    cdef Size unit, index, row, column
    cdef const float* region
    cdef const float* image
    cdef float* output
    for unit in range(begin, end):
        index, row = unit // self.bins[1], unit % self.bins[1]
        region = <float*>base_of(&self.regions, context) + index * self.regions.row
        output = <float*>base_of(&self.output, context) + index * self.output.planes[0] + row * self.output.row
        if (unit == begin or row == 0) and not stage(self, region, bins):
            context.bad_data = True
            return
        image = <float*>base_of(&self.images.pixels, context) + <Size>region[0] * self.images.pixels.planes[0]
        if self.along_rows:
            pool_along_rows(self, image, bins[self.bins[0] + row], bins, output)
            continue
        for column in range(self.bins[0]):
            if self.averages:
                combine(&self.images, image, bins[self.bins[0] + row], bins[column], True, output)
            else:
                combine(&self.images, image, bins[self.bins[0] + row], bins[column], False, output)
            output += self.output.column


cdef inline Taps neighbours(float at, Size size, Tap* memory) noexcept nogil:
    cdef Taps taps = Taps(memory, memory)
    cdef float low = floorf(at)
    if 0 <= low < size:
        add_tap(&taps, <Size>low, <float>1 - (at - low), False)
    if -1 <= low < size - 1 and at > low:
        add_tap(&taps, <Size>low + 1, at - low, False)
    return taps


# The two pixels around a coordinate in each lane. One that is outside the image has no weight.
cdef struct Neighbours:
    ivec offsets[2]
    vec weights[2]


cdef inline Neighbours neighbours_of_lanes(vec at, Size size, int stride) noexcept nogil:
    cdef Neighbours found
    at = if_less(splat(-1), at, at_most(at, splat(size)), splat(-1))
    cdef vec low = to_floats(to_integers(at))
    low = if_less(at, low, splat(-1), low)
    found.offsets[0] = to_integers(at_least(low, zero())) * stride
    found.offsets[1] = to_integers(at_most(low + splat(1), splat(size - 1))) * stride
    found.weights[0] = if_less(low, zero(), zero(), if_less(low, splat(size), splat(1) - (at - low), zero()))
    found.weights[1] = if_less(low, splat(size - 1), at - low, zero())
    return found


cdef inline void prefetch_pixels(
    const Images* images, const float* image, ivec above, ivec below, Size left
) noexcept nogil:
    """A gather waits for a few lanes at a time. Points that lie together fetch for the next rows of points instead."""
    cdef int upper[LANES]
    cdef int lower[LANES]
    cdef Size channel
    cdef int lane
    store(<float*>upper, from_bits(above))
    store(<float*>lower, from_bits(below))
    cdef bint scattered = abs(upper[min(left, <Size>LANES) - 1] - upper[0]) > LANES * images.pixels.row
    for channel in range(images.channels):
        if scattered:
            for lane in range(LANES):
                prefetch(image + upper[lane])
                prefetch(image + lower[lane])
        else:
            for lane in range(LANES // 4):
                prefetch_far(image + lower[4 * lane] + 2 * images.pixels.row)
        image += images.pixels.planes[1]


cdef inline void sample_lanes(
    const Points* self, const float* image, vec x, vec y, float* output, Size left
) noexcept nogil:
    cdef Neighbours columns = neighbours_of_lanes(x, self.images.size[0], self.images.pixels.column)
    cdef Neighbours rows = neighbours_of_lanes(y, self.images.size[1], self.images.pixels.row)
    cdef vec total, across, wanted, pixels
    cdef Size channel, row, column
    if self.images.channels * self.images.size[0] * self.images.size[1] > CACHED_PIXELS:
        prefetch_pixels(
            &self.images, image, rows.offsets[0] + columns.offsets[0], rows.offsets[1] + columns.offsets[0], left
        )
    for channel in range(self.images.channels):
        total = zero()
        for row in range(2):
            across = zero()
            for column in range(2):
                wanted = at_most(rows.weights[row], columns.weights[column])
                if lanes_above(wanted, zero()):
                    pixels = gather(image, rows.offsets[row] + columns.offsets[column], wanted)
                    across += pixels * columns.weights[column]
            total += across * rows.weights[row]
        store_first(output + channel * self.output.planes[1], total, left)
        image += self.images.pixels.planes[1]


cdef void points(const Points* self, Context* context, Size begin, Size end) noexcept nogil:
    """A unit is a run of one image's points. Vectors run along the channels or else along the points."""
    cdef Size unit, index, at, last, runs = ceil_div(self.count, self.per_unit)
    cdef const float* image
    cdef const float* x
    cdef const float* y
    cdef float* output
    cdef Tap memory[4]
    cdef Taps rows, columns
    for unit in range(begin, end):
        index, at = unit // runs, unit % runs * self.per_unit
        last = min(at + self.per_unit, self.count)
        image = <float*>base_of(&self.images.pixels, context) + index * self.images.pixels.planes[0]
        output = <float*>base_of(&self.output, context) + index * self.output.planes[0]
        x = <float*>base_of(&self.x, context) + index * self.x.row
        y = <float*>base_of(&self.y, context) + index * self.y.row
        while at < last:
            if self.by_channels:
                columns = neighbours(x[at], self.images.size[0], memory)
                rows = neighbours(y[at], self.images.size[1], memory + 2)
                combine(&self.images, image, rows, columns, True, output + at * self.output.column)
                at += 1
            else:
                sample_lanes(
                    self, image, load_first(x + at, last - at, zero()), load_first(y + at, last - at, zero()),
                    output + at, last - at,
                )
                at += LANES


def pack_regions(Regions fields):
    return (<char*>&fields)[:sizeof(fields)]


def pack_points(Points fields):
    return (<char*>&fields)[:sizeof(fields)]


def scratch_bytes(Regions fields):
    return (fields.bins[0] + fields.bins[1]) * sizeof(Taps) + (fields.most_taps[0] + fields.most_taps[1]) * sizeof(Tap)


kernels = {"points": <size_t>points, "regions": <size_t>regions}
