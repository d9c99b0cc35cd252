"""A random graph that grows node by node, and knows the value that onnxruntime gives for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import onnx
import onnxruntime
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

Choice = TypeVar("Choice")
Shape = Sequence[int]
MOST_ELEMENTS = 20_000
# With whole sixteenths in and out, the others give the same bits in any order of summing.
ROUNDING = {"Div", "Exp", "Log", "Sqrt", "Sigmoid", "Tanh", "Erf", "Softmax", "Pow", "Softplus"}
ROUNDING |= {"ReduceMean", "HardSigmoid", "LeakyRelu", "BatchNormalization", "Conv", "Sinh"}
# These turn a difference in rounding into a step.
STEPPING = {"Floor", "Round", "Sign"}


class Unsuitable(Exception):
    """The graph has nothing that a motif could use, or the result would prove nothing."""


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    array: np.ndarray
    is_rounded: bool = False
    # An integer or a bool that follows from rounded floats. No node reads one.
    is_disputed: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)


class Draw:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)

    def between(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high + 1))

    def chance(self, share: float) -> bool:
        return bool(self.random.random() < share)

    def pick(self, *choices: Choice) -> Choice:
        return choices[self.between(0, len(choices) - 1)]

    def some(self, choices: Sequence[Choice], count: int) -> list[Choice]:
        return [choices[at] for at in self.random.permutation(len(choices))[:count]]

    def shape(self) -> Shape:
        small = [self.between(1, 5) for _ in range(self.between(0, 4))]
        near_the_limit = self.pick(
            [1024], [1025], [32, 32], [5, 205], [2, 4, 8, 16], [1, 6, 13, 14]
        )
        return self.pick(small, small, near_the_limit, near_the_limit, self.pick([1], [0, 3]))

    def array(self, dtype: DTypeLike, shape: Shape) -> np.ndarray:
        kind = np.dtype(dtype).kind
        if kind == "b":
            return np.asarray(self.random.random(shape) < 0.5)
        if kind == "f":
            return np.asarray(self.random.integers(-12, 13, shape) / 4, dtype)
        reach = self.pick(9, 9, 70_000, 2**31 - 1, 2**40) if dtype == np.int64 else 9
        return np.asarray(self.random.integers(-reach, reach + 1, shape), dtype)


class Builder:
    def __init__(self, draw: Draw) -> None:
        self.draw = draw
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: dict[str, np.ndarray] = {}
        self.weights: dict[str, np.ndarray] = {}
        self.values: list[Value] = []

    def constant(self, array: ArrayLike, dtype: DTypeLike = np.int64) -> Value:
        value = Value(f"c{len(self.weights)}", np.asarray(array, dtype))
        self.weights[value.name] = value.array
        return value

    def new(self, dtype: DTypeLike, shape: Shape, constant_share: float = 0.3) -> Value:
        array = self.draw.array(dtype, shape)
        if self.draw.chance(constant_share):
            return self.constant(array, dtype)
        name = f"x{len(self.inputs)}"
        self.inputs[name] = array
        return Value(name, array)

    def value(self, dtype: DTypeLike, suits: Callable[[Shape], bool] = lambda _: True) -> Value:
        """Mostly the latest result that suits, so that chains form."""
        usable = [own for own in self.values if own.array.dtype == dtype and not own.is_disputed]
        if (found := [own for own in usable if suits(own.shape)]) and self.draw.chance(0.9):
            return self.draw.pick(found[-1], found[-1], self.draw.pick(*found))
        for shape in (self.draw.shape() for _ in range(30)):
            if suits(shape):
                return self.new(dtype, shape, 0.15)
        raise Unsuitable

    def beside(self, value: Value, dtype: DTypeLike | None = None) -> Value:
        """Another operand, which broadcasts to `value`."""
        dtype = dtype or value.array.dtype
        if self.draw.chance(0.4):
            return self.value(dtype, lambda shape: tuple(shape) == value.shape)
        shape = [self.draw.pick(1, size) for size in value.shape]
        return self.new(dtype, shape[self.draw.between(0, len(shape)) :], 0.5)

    def node(self, op: str, *inputs: Value | None, outputs: int = 1, **attributes: object) -> Value:
        """Adds the node if onnxruntime gives it a tame result, and returns its first."""
        given = [value for value in inputs if value]
        names = [f"v{len(self.nodes)}_{number}" for number in range(outputs)]
        node = helper.make_node(op, [v.name if v else "" for v in inputs], names, **attributes)
        feed = {value.name: value.array for value in given}
        try:
            results = self.run(model_of([node], declared(feed), undeclared(names), {}), feed)
        except Exception as error:
            raise Unsuitable from error
        made = []
        for name, array in results.items():
            is_float, is_rounded = array.dtype.kind == "f", any(own.is_rounded for own in given)
            if array.size > MOST_ELEMENTS or not is_tame(array, given, op):
                raise Unsuitable
            if is_float and is_rounded and op in STEPPING:
                raise Unsuitable
            is_rough = is_float and (op in ROUNDING or bool((array * 16 % 1).any()))
            made.append(Value(name, array, is_rounded or is_rough, is_rounded and not is_float))
        self.nodes.append(node)
        self.values += reversed(made)
        return made[0]

    def model(self) -> onnx.ModelProto:
        """Its outputs are all that nothing reads, and a few values that are read too."""
        read = {name for node in self.nodes for name in node.input}
        outputs = {
            v.name: v.array for v in self.values if v.name not in read or self.draw.chance(0.1)
        }
        inputs = declared(self.inputs, is_dynamic=self.draw.chance(0.5))
        return model_of(self.nodes, inputs, declared(outputs, is_dynamic=True), self.weights)

    @staticmethod
    def run(model: onnx.ModelProto, feed: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        names = [output.name for output in model.graph.output]
        return dict(zip(names, session.run(names, feed), strict=True))


def is_tame(result: np.ndarray, operands: list[Value], op: str) -> bool:
    """Whether floats stay small, and integers cannot have wrapped, as onnxruntime lets them."""
    if result.dtype.kind == "f":
        return bool((np.abs(result) <= 1000).all())
    sizes = [np.abs(own.array.astype(float)).max(initial=0) for own in operands]
    most = {"Mul": np.prod(sizes), "Add": sum(sizes), "Sub": sum(sizes), "Cast": sizes[0]}
    # It sums these in doubles.
    if op in ("ReduceSum", "ReduceMean", "CumSum"):
        return bool(sizes[0] * operands[0].array.size < min(2**53, np.iinfo(result.dtype).max))
    return result.dtype.kind == "b" or bool(most.get(op, 0) < np.iinfo(result.dtype).max)


def declared(arrays: dict[str, np.ndarray], is_dynamic: bool = False) -> list[onnx.ValueInfoProto]:
    return [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(array.dtype),
            [None] * array.ndim if is_dynamic else array.shape,
        )
        for name, array in arrays.items()
    ]


def undeclared(names: list[str]) -> list[onnx.ValueInfoProto]:
    return [helper.make_empty_tensor_value_info(name) for name in names]


def model_of(
    nodes: list[onnx.NodeProto],
    inputs: list[onnx.ValueInfoProto],
    outputs: list[onnx.ValueInfoProto],
    weights: dict[str, np.ndarray],
) -> onnx.ModelProto:
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "random", inputs, outputs, tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
