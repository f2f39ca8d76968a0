"""Turn a traced run into an ONNX file. Importing this needs the extra `onnx`.

PyTorch takes over 10 ms to trace, convert and optimise a node, and a run's scatterings have thousands. So each
scattering goes through all that as one placeholder, and its nodes are written here.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from onnxscript import ir, optimizer
from onnxscript import opset18 as op
from torch import Tensor
from torch.export import ExportedProgram

from ondelet.scattering.backends.graph import ImageGraph
from ondelet.scattering.ops import PLACEHOLDER
from ondelet.scattering.plan2d import Plan2D
from ondelet.scattering.planning import make_plan, parse_transform


def convert(program: ExportedProgram, output_names: Sequence[str]) -> torch.onnx.ONNXProgram:
    axes = {0: "batch", 2: "height", 3: "width"}
    converted = torch.onnx.export(
        program,
        input_names=["images"],
        output_names=list(output_names),
        dynamic_shapes=(axes,),
        custom_translation_table={torch.ops.aten.mean.dim: _translate_mean},
        optimize=False,
        verbose=False,
    )
    assert converted is not None
    # The full optimiser would take a term under 1e-8 for zero, and drop what keeps a blank image from giving NaN.
    optimizer.inline(converted.model)
    optimizer.fold_constants(converted.model, onnx_shape_inference=True)
    optimizer.remove_unused_nodes(converted.model)
    return converted


def save(converted: torch.onnx.ONNXProgram, file: Path, description: str) -> None:
    model = converted.model
    _write_scatterings(model)
    for node in model.graph:
        node.metadata_props.clear()  # stack traces, which name this computer's folders
    model.metadata_props["ondelet"] = description
    converted.save(file, external_data=False)


def _translate_mean(values: Any, dim: Sequence[int], keepdim: bool = False, dtype: int = -1) -> Any:
    """Compute a mean in two passes, adding the mean of the residuals.

    onnxruntime sums sequentially, so one pass over an image is off by about 3e-5 of its value. Subtracting that from a
    uniform frame leaves a residual as large as the floor under the frame's standard deviation.
    """
    if dtype not in (-1, None):
        values = op.Cast(values, to=dtype)
    axes: Any = op.Constant(value_ints=list(dim))
    estimate = op.ReduceMean(values, axes)
    mean = op.Add(estimate, op.ReduceMean(op.Sub(values, estimate), axes))
    return mean if keepdim else op.Squeeze(mean, axes)


def _write_scatterings(model: ir.Model) -> None:
    constants = _Constants(model.graph)
    for node in list(model.graph):
        if node.domain == PLACEHOLDER:
            transform = parse_transform(node.attributes["transform"].as_string())
            plan = make_plan(transform, *node.attributes["size"].as_ints())
            assert isinstance(plan, Plan2D)
            operators = _Operators(constants, f"{node.outputs[0].name}.")
            scatter = operators.scatter_in_turn if plan.samples > operators.samples_at_once else operators.scatter
            node.outputs[0].replace_all_uses_with(scatter(plan, node.inputs[0]))
            model.graph.insert_before(node, operators.nodes)
            model.graph.remove(node, safe=True)
    model.opset_imports.pop(PLACEHOLDER, None)


class _Constants:
    """The initializers of a graph. Equal tables are stored once."""

    def __init__(self, graph: ir.Graph) -> None:
        self.graph, self.values = graph, dict[object, ir.Value]()

    def __call__(self, table: Tensor) -> ir.Value:
        array = table.numpy()
        key = array.dtype, array.shape, array.tobytes()
        if key not in self.values:
            self.values[key] = ir.Value(name=f"table.{len(self.values)}", const_value=ir.tensor(array))
            self.graph.register_initializer(self.values[key])
        return self.values[key]


class _Operators:
    """Collects `nodes`, whose names start with `prefix`."""

    samples_at_once = 2**18

    def __init__(self, constants: _Constants, prefix: str) -> None:
        self.constants, self.prefix, self.nodes = constants, prefix, list[ir.Node]()

    def scatter(self, plan: Plan2D, planes: Any) -> ir.Value:
        return ImageGraph(plan, self, torch.float32, torch.device("cpu"))(planes)

    def scatter_in_turn(self, plan: Plan2D, planes: Any) -> ir.Value:
        """A plane at a time, which keeps a batch, its channels and its tiles from spilling out of the cache."""
        inner, floats = _Operators(self.constants, f"{self.prefix}plane."), ir.TensorType(ir.DataType.FLOAT)
        plane = ir.Value(name=f"{inner.prefix}pixels", type=floats, shape=ir.Shape(plan.shape))
        maps = inner.reshape(inner.scatter(plan, inner.reshape(plane, 1, *plan.shape)), *plan.output_shape)
        maps.type, maps.shape = floats, ir.Shape(plan.output_shape)
        body = ir.Graph([plane], [maps], nodes=inner.nodes, name=f"{inner.prefix}scattering")
        return self._node("Scan", planes, body=body, num_scan_inputs=1)

    def constant(self, table: Tensor) -> ir.Value:
        return self.constants(table)

    def reshape(self, x: ir.Value, *shape: int) -> ir.Value:
        return self._node("Reshape", x, self.constant(torch.tensor(shape)))

    def permute(self, x: ir.Value, *axes: int) -> ir.Value:
        return self._node("Transpose", x, perm=axes)

    def take(self, x: ir.Value, indices: ir.Value, axis: int) -> ir.Value:
        return self._node("Gather", x, indices, axis=axis)

    def slice(self, x: ir.Value, start: int, stop: int) -> ir.Value:
        return self._node("Slice", x, self.constant(torch.tensor([start])), self.constant(torch.tensor([stop])))

    def concat(self, parts: Sequence[ir.Value], axis: int) -> ir.Value:
        return self._node("Concat", *parts, axis=axis)

    def add(self, x: ir.Value, y: ir.Value) -> ir.Value:
        return self._node("Add", x, y)

    def multiply(self, x: ir.Value, y: ir.Value) -> ir.Value:
        return self._node("Mul", x, y)

    def matmul(self, x: ir.Value, y: ir.Value) -> ir.Value:
        return self._node("MatMul", x, y)

    def sqrt(self, x: ir.Value) -> ir.Value:
        return self._node("Sqrt", x)

    def _node(self, operator: str, *inputs: ir.Value, **attributes: Any) -> ir.Value:
        output = ir.Value(name=f"{self.prefix}{len(self.nodes)}")
        self.nodes.append(ir.node(operator, inputs, attributes, outputs=[output], name=output.name))
        return output
