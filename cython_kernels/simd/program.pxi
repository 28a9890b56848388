# The interpreter of elementwise programs. It runs one instruction at a time over a block that stays in L1.

include "rounding.pxi"
include "logarithms.pxi"
include "trigonometry.pxi"

cdef enum:
    LONG_ROW = 1024


cdef inline vec operate(Operation operation, vec a, vec b, vec c, vec low, vec high) noexcept nogil:
    if operation == Operation.ADD:
        return clamp(a + b, low, high)
    if operation == Operation.SUB:
        return a - b
    if operation == Operation.MUL:
        return a * b
    if operation == Operation.DIV:
        return a / b
    if operation == Operation.MAX:
        return maximum(a, b)
    if operation == Operation.MIN:
        return minimum(a, b)
    if operation == Operation.ABS:
        return absolute(a)
    if operation == Operation.CLAMP:
        return clamp(a, low, high)
    if operation == Operation.MULTIPLY_ADD:
        return clamp(fma(a, b, c), low, high)
    if operation == Operation.SQRT:
        return square_root(a)
    if operation == Operation.EXP:
        return exp(a)
    if operation == Operation.ERF:
        return erf(a)
    if operation == Operation.TANH:
        return tanh(a)
    if operation == Operation.SIGMOID:
        return over_one_plus_exp_of_minus(splat(1), a)
    if operation == Operation.SOFTPLUS:
        return softplus(a)
    if operation == Operation.LEAKY_RELU:
        return if_less(zero(), a, a, a * b)
    if operation == Operation.ELU:
        return if_less(zero(), a, a, b * expm1_of_negative(a))
    if operation == Operation.SILU:
        return over_one_plus_exp_of_minus(a, a)
    if operation == Operation.HARD_SWISH:
        return a * clamp((a + splat(3)) * splat(1.0 / 6), zero(), splat(1))
    if operation == Operation.GELU:
        return gelu(a)
    if operation == Operation.LOG:
        return log(a)
    if operation == Operation.SIN:
        return sin(a, 0)
    if operation == Operation.COS:
        return sin(a, 1)
    if operation == Operation.POW:
        return pow(a, b)
    if operation == Operation.FLOOR:
        return floor(a)
    if operation == Operation.CEIL:
        return -floor(-a)
    if operation == Operation.ROUND:
        return nearest(a)
    if operation == Operation.SIGN:
        return sign(a)
    if operation == Operation.EQUAL:
        return if_equal(a, b, splat(1), zero())
    if operation == Operation.NOT_EQUAL:
        return if_equal(a, b, zero(), splat(1))
    if operation == Operation.LESS:
        return if_less(a, b, splat(1), zero())
    if operation == Operation.LESS_EQUAL:
        return if_less(a, b, splat(1), if_equal(a, b, splat(1), zero()))
    if operation == Operation.LOG1P:
        return log1p(a)
    if operation == Operation.EXPM1:
        return expm1(a)
    if operation == Operation.TAN:
        return sin(a, 0) / sin(a, 1)
    if operation == Operation.ASIN:
        return asin(a)
    if operation == Operation.ACOS:
        return acos(a)
    if operation == Operation.ATAN:
        return atan(a)
    if operation == Operation.SINH:
        return sinh(a)
    if operation == Operation.COSH:
        return cosh(a)
    if operation == Operation.ASINH:
        return asinh(a)
    if operation == Operation.ACOSH:
        return acosh(a)
    if operation == Operation.ATANH:
        return atanh(a)
    if operation == Operation.MOD:
        return mod(a, b)
    if operation == Operation.FMOD:
        return fmod(a, b)
    if operation == Operation.LOGICAL_AND:
        return if_equal(a, zero(), zero(), if_equal(b, zero(), zero(), splat(1)))
    if operation == Operation.LOGICAL_OR:
        return if_equal(a, zero(), if_equal(b, zero(), zero(), splat(1)), splat(1))
    if operation == Operation.SELECT:
        return if_equal(a, zero(), c, b)
    return a


cdef inline void sweep(Operation operation, const Sweep* over) noexcept nogil:
    cdef Block target = over.target, a = over.a, b = over.b, c = over.c
    cdef Size rows = over.rows, columns = over.columns
    cdef vec low = splat(over.low), high = splat(over.high)
    cdef vec first, second, third
    cdef Size _row, x, left
    for _row in range(rows):
        # A caller's array may start anywhere, and a store across two cache lines costs double.
        x, left = 0, (-<Size>target.data & (sizeof(vec) - 1)) // sizeof(float) if columns >= LONG_ROW else 0
        while True:
            if left:
                first = load_first(a.data + x * a.column, left, zero())
                second = load_first(b.data + x * b.column, left, zero())
                third = load_first(c.data + x * c.column, left, zero())
                store_first(target.data + x, operate(operation, first, second, third, low, high), left)
                x += left
            while x + LANES <= columns:
                first, second = load_once(a.data + x * a.column), load_once(b.data + x * b.column)
                store(target.data + x, operate(operation, first, second, load(c.data + x * c.column), low, high))
                x += LANES
            left = columns - x
            if not left:
                break
        target.data += target.row
        a.data += a.row
        b.data += b.row
        c.data += c.row


cdef void execute(Operation operation, const Sweep* over) noexcept nogil:
    """Each operation is a constant in a call of its own, so that it gets a loop of its own."""
    if operation == Operation.COPY:
        sweep(Operation.COPY, over)
    elif operation == Operation.ADD:
        sweep(Operation.ADD, over)
    elif operation == Operation.SUB:
        sweep(Operation.SUB, over)
    elif operation == Operation.MUL:
        sweep(Operation.MUL, over)
    elif operation == Operation.DIV:
        sweep(Operation.DIV, over)
    elif operation == Operation.MAX:
        sweep(Operation.MAX, over)
    elif operation == Operation.MIN:
        sweep(Operation.MIN, over)
    elif operation == Operation.ABS:
        sweep(Operation.ABS, over)
    elif operation == Operation.CLAMP:
        sweep(Operation.CLAMP, over)
    elif operation == Operation.MULTIPLY_ADD:
        sweep(Operation.MULTIPLY_ADD, over)
    elif operation == Operation.SQRT:
        sweep(Operation.SQRT, over)
    elif operation == Operation.EXP:
        sweep(Operation.EXP, over)
    elif operation == Operation.ERF:
        sweep(Operation.ERF, over)
    elif operation == Operation.TANH:
        sweep(Operation.TANH, over)
    elif operation == Operation.SIGMOID:
        sweep(Operation.SIGMOID, over)
    elif operation == Operation.SOFTPLUS:
        sweep(Operation.SOFTPLUS, over)
    elif operation == Operation.LEAKY_RELU:
        sweep(Operation.LEAKY_RELU, over)
    elif operation == Operation.ELU:
        sweep(Operation.ELU, over)
    elif operation == Operation.SILU:
        sweep(Operation.SILU, over)
    elif operation == Operation.HARD_SWISH:
        sweep(Operation.HARD_SWISH, over)
    elif operation == Operation.GELU:
        sweep(Operation.GELU, over)
    elif operation == Operation.LOG:
        sweep(Operation.LOG, over)
    elif operation == Operation.SIN:
        sweep(Operation.SIN, over)
    elif operation == Operation.COS:
        sweep(Operation.COS, over)
    elif operation == Operation.POW:
        sweep(Operation.POW, over)
    elif operation == Operation.FLOOR:
        sweep(Operation.FLOOR, over)
    elif operation == Operation.CEIL:
        sweep(Operation.CEIL, over)
    elif operation == Operation.ROUND:
        sweep(Operation.ROUND, over)
    elif operation == Operation.SIGN:
        sweep(Operation.SIGN, over)
    elif operation == Operation.EQUAL:
        sweep(Operation.EQUAL, over)
    elif operation == Operation.NOT_EQUAL:
        sweep(Operation.NOT_EQUAL, over)
    elif operation == Operation.LESS:
        sweep(Operation.LESS, over)
    elif operation == Operation.LESS_EQUAL:
        sweep(Operation.LESS_EQUAL, over)
    elif operation == Operation.SELECT:
        sweep(Operation.SELECT, over)
    elif operation == Operation.LOG1P:
        sweep(Operation.LOG1P, over)
    elif operation == Operation.EXPM1:
        sweep(Operation.EXPM1, over)
    elif operation == Operation.TAN:
        sweep(Operation.TAN, over)
    elif operation == Operation.ASIN:
        sweep(Operation.ASIN, over)
    elif operation == Operation.ACOS:
        sweep(Operation.ACOS, over)
    elif operation == Operation.ATAN:
        sweep(Operation.ATAN, over)
    elif operation == Operation.SINH:
        sweep(Operation.SINH, over)
    elif operation == Operation.COSH:
        sweep(Operation.COSH, over)
    elif operation == Operation.ASINH:
        sweep(Operation.ASINH, over)
    elif operation == Operation.ACOSH:
        sweep(Operation.ACOSH, over)
    elif operation == Operation.ATANH:
        sweep(Operation.ATANH, over)
    elif operation == Operation.MOD:
        sweep(Operation.MOD, over)
    elif operation == Operation.FMOD:
        sweep(Operation.FMOD, over)
    elif operation == Operation.LOGICAL_AND:
        sweep(Operation.LOGICAL_AND, over)
    elif operation == Operation.LOGICAL_OR:
        sweep(Operation.LOGICAL_OR, over)


cdef inline Block block_at(
    const Operand* operand, const Space* space, const Region* region, const Context* context
) noexcept nogil:
    return Block(locate(operand, space, region, context), operand.row, operand.column)


cdef void decode_block(Encoding encoding, Block codes, Block target, Size rows, Size columns) noexcept nogil:
    cdef const char* row = <const char*>codes.data
    cdef Size y, x
    for y in range(rows):
        for x in range(ceil_div(columns, LANES)):
            store(target.data + y * target.row + x * LANES, decode(&encoding, row + x * LANES, columns - x * LANES))
        row += codes.row


cdef void encode_block(Encoding encoding, Block codes, Block source, Size rows, Size columns) noexcept nogil:
    cdef Size y, x
    cdef vec steps
    for y in range(rows):
        for x in range(ceil_div(columns, LANES)):
            steps = load_first(source.data + y * source.row + x * LANES * source.column, columns - x * LANES, zero())
            steps = unless_nan(steps * splat(encoding.reciprocal))
            store_steps(&encoding, <char*>codes.data + y * codes.row + x * LANES, steps, columns - x * LANES)


cdef inline float element(const Operand* operand, const float* data, Size index) noexcept nogil:
    cdef const Encoding* encoding = &operand.encoding
    if has_codes(operand):
        return (<float>((<const unsigned char*>data)[index] ^ encoding.flip) + encoding.low) * encoding.scale
    return data[index]


cdef inline Block floats_of(
    const Operand* operand, const Space* space, const Region* region, const Context* context, Block spare
) noexcept nogil:
    """The operand's own memory if vectors of floats can be loaded from it, and otherwise a copy in `spare`."""
    cdef Block block = block_at(operand, space, region, context)
    cdef Size y, x
    if block.column == 1 and not has_codes(operand):
        return block
    if block.column == 1:
        decode_block(operand.encoding, block, spare, region.rows, region.columns)
        return spare
    if block.column == 0:
        for y in range(region.rows):
            store(spare.data + y * LANES, splat(element(operand, block.data, y * block.row)))
        return Block(spare.data, LANES, 0)
    for y in range(region.rows):
        for x in range(region.columns):
            spare.data[y * spare.row + x] = element(operand, block.data, y * block.row + x * block.column)
    return spare


cdef inline void run_block(
    const Program* program, Context* context, const Region* region, const Operand* source, const Operand* output
) noexcept nogil:
    cdef Block values[PROGRAM_VALUES]
    cdef Block target = block_at(output, &program.space, region, context)
    cdef Block spare = Block(context.values, ceil_div(region.columns, LANES) * LANES, 1)
    cdef const Instruction* instructions = <const Instruction*>program.instructions
    cdef const Size* at
    cdef Sweep over
    cdef Size count = 1
    cdef Size i
    over.rows, over.columns = region.rows, region.columns
    values[0] = floats_of(source, &program.space, region, context, spare)
    for i in range(program.operand_count):
        spare.data += BLOCK_FLOATS
        values[count] = floats_of(<const Operand*>program.operands + i, &program.space, region, context, spare)
        count += 1
    for i in range(program.literal_count):
        values[count] = Block(<float*>program.literals + i * LANES, 0, 0)
        count += 1
    for i in range(program.instruction_count):
        spare.data += BLOCK_FLOATS
        values[count] = target if i == program.instruction_count - 1 and not has_codes(output) else spare
        at = &instructions[i].arguments[0]
        over.target, over.a, over.b, over.c = values[count], values[at[0]], values[at[1]], values[at[2]]
        over.low, over.high = instructions[i].low, instructions[i].high
        execute(instructions[i].operation, &over)
        count += 1
    if has_codes(output):
        encode_block(output.encoding, target, values[count - 1], region.rows, region.columns)


cdef inline bint needs_blocks(const Program* program, const Operand* source, const Operand* output) noexcept nogil:
    """Whether any value has to be held in the context's memory."""
    cdef const Operand* operand
    cdef Size i
    for i in range(program.operand_count + 1):
        operand = <const Operand*>program.operands + i - 1 if i else source
        if has_codes(operand) or not 0 <= operand.column <= 1:
            return True
    return program.instruction_count > 1 or has_codes(output)


cdef void run_program(
    const Program* program, Context* context, Region whole, const Operand* source, const Operand* output
) noexcept nogil:
    """Compute a region of `output` from `source` and the program's operands. Its rows may run on into later planes."""
    cdef Size width = min(whole.columns, <Size>BLOCK_FLOATS)
    cdef Size height = BLOCK_FLOATS // LANES // <int>ceil_div(width, LANES)
    cdef Size end = whole.column + whole.columns
    cdef Region part = whole
    if width < whole.columns and not needs_blocks(program, source, output):
        width = whole.columns
    while whole.rows:
        if part.row >= program.space.rows:
            part.plane += part.row // program.space.rows
            part.row %= program.space.rows
        part.rows = min(height, whole.rows, program.space.rows - part.row)
        part.column = whole.column
        while part.column < end:
            part.columns = min(width, end - part.column)
            run_block(program, context, &part, source, output)
            part.column += width
        whole.rows -= part.rows
        part.row += part.rows


cdef inline void run_rest(
    const Epilogue* epilogue, Context* context, Size pixel, Size pixels, Size channel, Size channels
) noexcept nogil:
    """Finish outputs that have just been stored."""
    cdef const Program* rest = &epilogue.rest
    cdef const Instruction* first = <const Instruction*>rest.instructions
    cdef const Operand* output = &epilogue.output
    cdef const Operand* other = <const Operand*>rest.operands
    cdef Region region = Region(0, pixel, channel, pixels, channels)
    cdef Block values[2]
    cdef Sweep over
    if not rest.instruction_count:
        return
    if rest.instruction_count > 1 or rest.operand_count + rest.literal_count > 1 or (
        rest.operand_count and (other.column != 1 or has_codes(other) or pixel + pixels > rest.space.rows)
    ):
        run_program(rest, context, region, output, output)
        return
    # An activation alone, as is usual, perhaps with its slopes, needs no blocks cut or converted.
    values[0] = Block(pixel_in(output, context, pixel, channel), output.row, 1)
    over.rows, over.columns, over.low, over.high = pixels, channels, first.low, first.high
    if rest.operand_count:
        values[1] = block_at(other, &rest.space, &region, context)
    else:
        values[1] = Block(<float*>rest.literals, 0, 0)
        if channels == output.row:
            over.rows, over.columns = 1, pixels * channels
    over.target = values[0]
    over.a, over.b, over.c = values[first.arguments[0]], values[first.arguments[1]], values[first.arguments[2]]
    execute(first.operation, &over)


cdef void elementwise(const Elementwise* self, Context* context, Size begin, Size end) noexcept nogil:
    cdef const Program* program = &self.program
    cdef Size unit
    for unit in range(begin, end):
        run_program(program, context, region_of(&program.space, &self.blocks, unit), &self.source, &self.output)
