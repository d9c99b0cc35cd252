"""The runs of nodes that random graphs are made of."""

from collections.abc import Callable, Sequence

import numpy as np
from graph_builder import Builder, Value
from onnx import TensorProto

FLOAT, LONG = np.float32, np.int64
BOUNDS = [2**63 - 1, -(2**63), 2**31, -(2**31) - 1, 2**31 - 1, 2**40]


def number(g: Builder, value: float) -> Value:
    return g.constant(value, FLOAT)


def any_value(g: Builder, least_rank: int = 0) -> Value:
    return g.value(g.draw.pick(FLOAT, FLOAT, LONG, LONG, np.int32), lambda s: len(s) >= least_rank)


def with_axis(g: Builder) -> tuple[Value, int, int]:
    x = any_value(g, 1)
    axis = g.draw.between(0, len(x.shape) - 1)
    return x, axis, x.shape[axis]


def either_way(g: Builder, op: str, a: Value, b: Value) -> Value:
    return g.node(op, *g.draw.pick((a, b), (b, a)))


def activation(g: Builder, x: Value) -> Value:
    if g.draw.chance(0.3):
        return either_way(g, "Mul", x, g.node("Sigmoid", x))
    return g.node(g.draw.pick("Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSigmoid", "Erf"), x)


def float_chain(g: Builder) -> None:
    x = g.value(FLOAT)
    for _ in range(g.draw.between(1, 4)):
        steps: list[Callable[[Value], Value]] = [
            lambda x: either_way(g, g.draw.pick("Add", "Sub", "Mul", "Max", "Min"), x, g.beside(x)),
            lambda x: g.node(g.draw.pick("Neg", "Abs", "Floor", "Round", "Sign", "Exp"), x),
            lambda x: g.node("Div", x, number(g, g.draw.pick(3, 0.5, -7))),
            lambda x: g.node("Clip", x, number(g, -1), g.draw.pick(None, number(g, 2))),
            lambda x: activation(g, x),
        ]
        x = g.draw.pick(*steps)(x)


def floats_to_integers(g: Builder) -> None:
    """Functions that come close to whole numbers, where a last bit decides."""
    x = g.node("Add", g.node("Abs", g.value(FLOAT)), number(g, 1))
    if g.draw.chance(0.5):
        x = g.node("Exp", g.node("Log", x))
    else:
        x = g.node("Pow", g.node("Pow", x, number(g, 1 / 3)), number(g, 3))
    g.node("Cast", x, to=TensorProto.INT64)


def integer_arithmetic(g: Builder) -> None:
    x, op = (
        g.value(g.draw.pick(LONG, LONG, np.int32)),
        g.draw.pick("Add", "Sub", "Mul", "Div", "Mod"),
    )
    if op in ("Div", "Mod"):
        x = g.node(op, x, g.constant(g.draw.pick(-7, 3, 2**31 - 1), x.array.dtype))
    else:
        x = either_way(g, op, x, g.beside(x))
    if g.draw.chance(0.4):
        g.node(g.draw.pick("Neg", "Abs", "Sign"), x)


def bound(g: Builder) -> None:
    x, far = g.value(LONG), g.constant(g.draw.pick(*BOUNDS))
    op = g.draw.pick("Min", "Max", "Less", "GreaterOrEqual", "Equal", "Where", "Clip")
    if op == "Where":
        x = g.node(op, g.beside(x, bool), *g.draw.pick((x, far), (far, x)))
    else:
        x = g.node(op, x, None, far) if op == "Clip" else either_way(g, op, x, far)
    if x.array.dtype == LONG:
        g.node("Max", g.node("Min", x, g.constant(2**41)), g.constant(-(2**41)))
        # Sums of the extremes would wrap.
        g.values.remove(x)
        del g.values[-2]


def comparison(g: Builder) -> None:
    x = any_value(g)
    test = either_way(g, g.draw.pick("Less", "Greater", "Equal", "LessOrEqual"), x, g.beside(x))
    if not test.is_disputed:
        test = g.node("Not", test) if g.draw.chance(0.3) else test
        g.node("Where", test, x, g.beside(x))


def cast(g: Builder) -> None:
    x = g.value(g.draw.pick(FLOAT, LONG, np.int32, bool))
    if x.array.dtype == FLOAT and not x.is_rounded and g.draw.chance(0.5):
        # Past 32 bits, in two steps that keep the floats tame.
        g.node("Mul", g.node("Cast", x, to=TensorProto.INT64), g.constant(2**33))
    g.node(
        "Cast",
        x,
        to=g.draw.pick(TensorProto.FLOAT, TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL),
    )


def view(g: Builder) -> None:
    x, axis, size = with_axis(g)
    ends = sorted(g.draw.between(0, size) for _ in range(2))
    step = g.draw.pick(1, 1, 1, 2, -1)
    limits = [g.constant([own]) for own in (*ends[:: np.sign(step)], axis, step)]
    moves: list[Callable[[], Value]] = [
        lambda: g.node("Slice", x, *limits),
        lambda: g.node("Split", x, g.constant([ends[1], size - ends[1]]), axis=axis, outputs=2),
        lambda: g.node("Transpose", x, perm=g.draw.some(range(len(x.shape)), len(x.shape))),
        lambda: g.node("Reshape", x, g.constant([-1, *x.shape[axis + 1 :]])),
        lambda: g.node(
            "Expand", g.node("Unsqueeze", x, g.constant([0])), g.constant([2, *x.shape])
        ),
        lambda: g.node("Gather", x, g.constant(ends[0] - 1), axis=axis),
    ]
    g.draw.pick(*moves)()


def join(g: Builder) -> None:
    x, axis, _ = with_axis(g)
    others = np.delete(x.shape, axis).tolist()

    def fits(shape: Sequence[int]) -> bool:
        return len(shape) == len(x.shape) and np.delete(shape, axis).tolist() == others

    parts = [g.value(x.array.dtype, fits) if g.draw.chance(0.7) else x for _ in range(2)]
    g.node("Concat", *g.draw.some([x, *parts], g.draw.between(2, 3)), axis=axis)


def selection(g: Builder) -> None:
    x, axis, size = with_axis(g)
    indices = g.constant(
        g.draw.random.integers(-size, max(size, 1), g.draw.pick([3], [1100], x.shape))
    )
    pads = g.constant([g.draw.between(0, 2) for _ in range(2 * len(x.shape))])
    moves: list[Callable[[], Value]] = [
        lambda: g.node("Gather", x, indices, axis=axis),
        lambda: g.node("GatherElements", x, indices, axis=axis),
        lambda: g.node("Pad", x, pads, mode=g.draw.pick("constant", "edge")),
        lambda: g.node("Tile", x, g.constant([g.draw.between(1, 2) for _ in x.shape])),
        lambda: g.node("Trilu", x),
        lambda: g.node("TopK", x, g.constant([min(size, 3)]), axis=axis, outputs=2),
        lambda: g.node("NonZero", x),
    ]
    if not x.is_rounded:
        g.draw.pick(*moves)()


def reduction(g: Builder) -> None:
    x, axis, size = with_axis(g)
    op, keep = g.draw.pick("Sum", "Max", "Min", "Mean", "CumSum", "ArgMax"), g.draw.between(0, 1)
    if op == "CumSum":
        g.node(op, x, g.constant(axis), exclusive=keep, reverse=g.draw.between(0, 1))
    elif op == "ArgMax":
        g.node(op, x, axis=axis, keepdims=keep)
    elif size > 0:
        g.node(f"Reduce{op}", x, g.constant([axis]), keepdims=keep)


def from_shape(g: Builder) -> None:
    x, axis, _ = with_axis(g)
    size = g.node("Gather", g.node("Shape", x), g.constant(axis))
    steps = g.node("Range", g.constant(0), size, g.constant(1))
    steps = g.node("Reshape", steps, g.constant([-1] + [1] * (len(x.shape) - axis - 1)))
    if x.array.dtype == FLOAT:
        steps = g.node("Cast", g.node("Mod", steps, g.constant(7)), to=TensorProto.FLOAT)
    g.node("Add", x, steps)


def convolution(g: Builder) -> None:
    x = g.value(FLOAT, lambda shape: len(shape) == 4 and 0 not in shape)
    results = []
    for _ in range(g.draw.between(1, 2)):
        filters, side = g.draw.pick(x.shape[1], 3), g.draw.pick(1, 3)
        weight = g.constant(g.draw.array(FLOAT, [filters, x.shape[1], side, side]) / 8, FLOAT)
        y = g.node(
            "Conv", x, weight, g.draw.pick(None, g.new(FLOAT, [filters], 0.9)), pads=[side // 2] * 4
        )
        for op in g.draw.some(["Mul", "Add", "Add", "activation"], g.draw.between(0, 4)):
            other = g.draw.pick(g.new(FLOAT, [filters, 1, 1], 1), g.beside(y))
            y = activation(g, y) if op == "activation" else either_way(g, op, y, other)
        results.append(y)
    if g.draw.chance(0.6):
        g.node("Concat", *g.draw.some([*results, x], g.draw.between(2, 3)), axis=1)


def product(g: Builder) -> None:
    x = g.value(FLOAT, lambda shape: len(shape) >= 1 and shape[-1] <= 256)
    y = g.node("MatMul", x, g.new(FLOAT, [x.shape[-1], g.draw.between(1, 6)], 0.7))
    y = g.node("Div", y, number(g, 8)) if g.draw.chance(0.5) else y
    for op in g.draw.some(["Add", "Mul", "Add"], g.draw.between(0, 3)):
        y = either_way(g, op, y, g.beside(y))
    if g.draw.chance(0.5):
        activation(g, y)


def attention(g: Builder) -> None:
    query = g.value(FLOAT, lambda shape: len(shape) >= 2 and 0 < shape[-1] <= 32)
    rank, keys = len(query.shape), g.draw.between(1, 9)
    key, value = (g.new(FLOAT, [*query.shape[:-2], keys, query.shape[-1]]) for _ in range(2))
    key = g.node("Transpose", key, perm=[*range(rank - 2), rank - 1, rank - 2])
    scores = g.node("Mul", g.node("MatMul", query, key), number(g, 1 / 32))
    masks: list[Callable[[], Value]] = [
        lambda: scores,
        lambda: g.node("Add", scores, g.beside(scores)),
        lambda: g.node("Where", g.beside(scores, bool), scores, number(g, -900)),
    ]
    g.node("MatMul", g.node("Softmax", g.draw.pick(*masks)(), axis=-1), value)


def norm(g: Builder) -> None:
    x = g.value(FLOAT, lambda shape: len(shape) >= 1 and 0 not in shape)
    axes = g.constant([g.draw.between(0, len(x.shape) - 1)])
    x = g.node("Sub", x, g.node("ReduceMean", x, axes)) if g.draw.chance(0.7) else x
    variance = g.node("ReduceMean", g.node("Pow", x, number(g, 2)), axes)
    y = g.node("Div", x, g.node("Sqrt", g.node("Add", variance, number(g, 0.25))))
    g.node("Add", g.node("Mul", y, g.beside(y)), g.beside(y))


MOTIFS = [float_chain, float_chain, floats_to_integers, integer_arithmetic, bound, comparison, cast]
MOTIFS += [
    view,
    view,
    join,
    selection,
    reduction,
    from_shape,
    convolution,
    product,
    attention,
    norm,
]
