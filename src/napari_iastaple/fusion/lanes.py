"""The sampler's two vector operations, written as LLVM vectors so that any processor runs them.

The compiler cannot vectorise a Gibbs sweep, because a flip changes the pixels after it. But flips
are rare, so the sweep tests many pixels at once and restarts after the first that flips.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

TEST_LANES = 64
ADD_LANES = 16


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any, lanes: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(ir.IntType(kind.dtype.bitwidth), lanes)
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


@intrinsic
def first_flip(
    typing: Any, unary: Any, pair: Any, labels: Any, pixel: Any, noise: Any, draw: Any
) -> Any:
    """How far after `pixel` the first label differs from `unary + pair > noise`.

    Looks at `TEST_LANES` pixels, and returns that number if none differs.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def load(array: int, index: int) -> Any:
            place = signature.args[array], values[array], values[index]
            return builder.load(_pointer(context, builder, *place, TEST_LANES), align=1)

        wanted = builder.icmp_signed(">", builder.add(load(0, 3), load(1, 3)), load(4, 5))
        current = load(2, 3)
        held = builder.icmp_signed("!=", current, ir.Constant(current.type, None))
        differs = builder.bitcast(builder.xor(wanted, held), ir.IntType(TEST_LANES))
        return builder.cttz(differs, ir.Constant(ir.IntType(1), 0))

    return types.int64(unary, pair, labels, types.intp, noise, types.intp), generate


@intrinsic
def add_lanes(typing: Any, target: Any, place: Any, source: Any, start: Any) -> Any:
    """Add `ADD_LANES` items of `source`, from `start`, onto `target` at `place`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        into = _pointer(context, builder, signature.args[0], *values[:2], ADD_LANES)
        added = _pointer(context, builder, signature.args[2], *values[2:], ADD_LANES)
        total = builder.add(builder.load(into, align=1), builder.load(added, align=1))
        builder.store(total, into, align=1)

    return types.none(target, types.intp, source, types.intp), generate
