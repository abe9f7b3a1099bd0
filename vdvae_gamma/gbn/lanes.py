"""Draws a unit from its weights with vector instructions and no branch, which numba cannot be led to by itself.

Unit k lies in lane k % LANES. `weigh` writes each lane's running sum into a table, and in a last row the running
sum across the lanes' totals. `pick` finds a lane in that row, and then a unit in the lane. LLVM fits the vectors to
the processor at hand.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import float32, ndarray, uint64

from vdvae_gamma.gbn.draws import kernel

LANES = 16
_INT = ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_INT, LANES)


def new_table(width: int, *stack: int) -> ndarray:
    """Each row is one cache line."""
    shape = *stack, -(-width // LANES) + 1, LANES
    spare = np.zeros(np.prod(shape) + LANES, float32)
    return spare[-spare.ctypes.data % 64 // 4 :][: len(spare) - LANES].reshape(shape)


@intrinsic
def weigh(_: Any, left: Any, row: Any, offset: Any, right: Any, column: Any, table: Any) -> Any:
    """Fill `table` for the weights (left[row] + offset) · right[column], and give their total."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: list[ir.Value]) -> ir.Value:
        first, second, sums = (context.make_array(signature.args[i])(context, builder, args[i]) for i in (0, 3, 5))
        width = builder.extract_value(first.shape, 1)
        rows = [builder.gep(array.data, [builder.mul(args[i], width)]) for array, i in [(first, 1), (second, 4)]]
        lanes, one, shift = width.type(LANES), width.type(1), _spread(builder, args[2])
        running = cgutils.alloca_once_value(builder, _FLOATS(None))

        def store(vector: ir.Value, at: ir.Value) -> None:
            builder.store(vector, _vector_at(builder, sums.data, builder.mul(at, lanes)), align=4)

        def add(step: ir.Value, mask: ir.Value | None = None) -> None:
            a, b = (_load(builder, _vector_at(builder, each, builder.mul(step, lanes)), mask) for each in rows)
            a = a if a.type == _FLOATS else builder.sitofp(a, _FLOATS)
            product = builder.fmul(builder.fadd(a, shift), b, flags=["contract"])
            total = builder.fadd(builder.load(running), product, flags=["contract"])
            builder.store(total, running)
            store(total, step)

        last = builder.udiv(builder.sub(width, one), lanes)
        with cgutils.for_range(builder, last) as loop:
            add(loop.index)
        left_over = builder.trunc(builder.sub(width, builder.mul(last, lanes)), _INT)
        add(last, builder.icmp_signed("<", _INTS(list(range(LANES))), _spread(builder, left_over)))

        across = builder.load(running)
        for size in (1, 2, 4, 8):  # Every second group of this size adds the total of the one before.
            sources = [lane // size * size - 1 if lane & size else LANES for lane in range(LANES)]
            across = builder.fadd(across, builder.shuffle_vector(across, _FLOATS(None), _INTS(sources)))
        store(across, builder.add(last, one))
        return builder.extract_element(across, _INT(LANES - 1))

    if not all(array.layout == "C" for array in (left, right, table)) or right.dtype != types.float32:
        return None
    return types.float32(left, types.intp, types.float32, right, types.intp, table), emit


@kernel
def pick(table: ndarray, width: int, target: float32) -> uint64:
    """The unit at which the running sum passes `target`. The limits only matter where sums were rounded."""
    last = len(table) - 1
    lane = uint64(min(_lanes_up_to(table, last, target), LANES - 1))
    target -= table[uint64(last), max(lane, uint64(1)) - uint64(1)] * float32(lane > 0)
    step = uint64(0)
    for i in range(last - 1):
        step += uint64(table[uint64(i), lane] <= target)
    return min(step * uint64(LANES) + lane, uint64(width - 1))


@intrinsic
def _lanes_up_to(_: Any, table: Any, row: Any, limit: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: list[ir.Value]) -> ir.Value:
        data = context.make_array(table)(context, builder, args[0]).data
        sums = _load(builder, _vector_at(builder, data, builder.mul(args[1], args[1].type(LANES))))
        bits = builder.bitcast(builder.fcmp_ordered("<=", sums, _spread(builder, args[2])), ir.IntType(LANES))
        return builder.zext(builder.ctpop(bits), args[1].type)

    return types.intp(table, types.intp, types.float32), emit


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any) -> Any:
    """Start fetching a row into the cache. Of a vector, that is the element and those just after it."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: list[ir.Value]) -> None:
        array, number = context.make_array(matrix)(context, builder, args[0]), args[1].type
        width = builder.extract_value(array.shape, 1) if matrix.ndim > 1 else number(2 * LANES)
        start = builder.gep(array.data, [builder.mul(args[1], width) if matrix.ndim > 1 else args[1]])
        with cgutils.for_range_slice(builder, number(0), width, number(LANES)) as (at, _):
            address = builder.bitcast(builder.gep(start, [at]), cgutils.voidptr_t)
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))

    return types.void(matrix, types.intp), emit


def _vector_at(builder: ir.IRBuilder, data: ir.Value, index: ir.Value) -> ir.Value:
    return builder.bitcast(builder.gep(data, [index]), ir.VectorType(data.type.pointee, LANES).as_pointer())


def _load(builder: ir.IRBuilder, address: ir.Value, mask: ir.Value | None = None) -> ir.Value:
    """Lanes outside the mask are not read, and are zero."""
    if mask is None:
        return builder.load(address, align=4)
    kind = address.type.pointee
    name = f"llvm.masked.load.v{LANES}{kind.element.intrinsic_name}.p0"
    return _call(builder, name, kind, address, _INT(4), mask, kind(None))


def _spread(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    vector = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT(0))
    return builder.shuffle_vector(vector, vector, _INTS(None))


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [each.type for each in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)
