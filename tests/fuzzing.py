"""Seeded damage to the files that stapes parses. STAPES_FUZZ=50 runs fifty times the usual number of cases."""

import copy
import json
import math
import os
from functools import reduce
from operator import getitem
from random import Random

import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx import TensorProto, numpy_helper

from stapes import StapesError

REFUSALS = (StapesError, ValueError, TypeError, KeyError, AttributeError, OverflowError)
"""How a private, compiled function may refuse. Not IndexError, which is an overrun caught by Cython's bounds checks."""

_ODD_VALUES = [None, True, "", "x", "-1", 0.5, math.nan, math.inf, [], {}, [[]], [None], {"x": 0}, "\ud800"]
_ODD_TEXT = [
    " ",
    "\t",
    "\n",
    "\r",
    "\0",
    "\ufeff",
    "\x85",
    "▁",
    "<0xE7>",
    "<unk>",
    ":",
    "#",
    "²",
    "-",
    "İ",
    "\u0301",
    "语",
]
_OPERATORS = [
    "Add",
    "Sub",
    "Mul",
    "Div",
    "MatMul",
    "Gather",
    "Pow",
    "Identity",
    "Tanh",
    "Softmax",
    "Transpose",
    "Shape",
]


def seeds(count):
    """Give a test an argument `random`, once for each seed. The seed is in the test's name."""
    return pytest.mark.parametrize("random", range(count * int(os.environ.get("STAPES_FUZZ", "1"))), indirect=True)


def odd_size(random: Random, usual: int) -> int:
    near = [usual - 1, usual + 1, usual * 2, usual // 2, 0, 1, 3]
    return random.choice(near if random.random() < 0.7 else [-1, -usual, 2**16, 2**31 - 1, 2**40, 2**63 - 1])


def odd_array(random, array):
    """Another shape, type or content, at most a few times as large."""
    kind = random.choice(["axis", "axis", "rank", "type", "value", "value"])
    if kind == "axis" and array.ndim:
        shape, axis = list(array.shape), random.randrange(array.ndim)
        shape[axis] = random.choice([0, 1, shape[axis] // 2, shape[axis] + 1, shape[axis] * 2])
        return np.resize(array, shape)
    if kind == "value" and array.size and array.dtype.kind in "fi":
        changed, place = array.copy(), random.randrange(array.size)
        with np.errstate(all="ignore"):
            if array.dtype.kind == "f":
                changed.flat[random.choice([place, slice(None)])] = random.choice([0, 3e38, 1e-40, math.nan, math.inf])
            else:
                changed.flat[place] = np.array(odd_size(random, int(array.flat[place]) % 2**31)).astype(array.dtype)
        return changed
    if kind == "type":
        with np.errstate(all="ignore"):
            return array.astype(random.choice(["f2", "f4", "f8", "i1", "u1", "i4", "i8", "?"]))
    return random.choice([array[None], array[..., None], array.ravel(), array.T]).copy()


def damage_tree(random, tree):
    """Change or remove one value, at any depth, in nested dictionaries and lists. Return where."""
    path = random.choice(list(_paths(tree)))
    if random.random() < 0.3:  # Most paths lead to leaves.
        path = path[: random.randint(1, len(path))]
    parent = reduce(getitem, path[:-1], tree)
    value, chance = parent[path[-1]], random.random()
    if chance < 0.1:
        del parent[path[-1]]
    elif chance < 0.75 and isinstance(value, int | np.ndarray):
        parent[path[-1]] = odd_size(random, value) if isinstance(value, int) else odd_array(random, value)
    else:
        parent[path[-1]] = copy.deepcopy(random.choice(_ODD_VALUES))
    return path


def _paths(tree):
    for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield (key,)
        if isinstance(branch, dict | list):
            yield from ((key, *rest) for rest in _paths(branch))


def damage_bytes(random, data):
    place = random.randrange(len(data) + 1)
    noise = random.randbytes(random.choice([1, 1, 4, 64]))
    return data[:place] + random.choice([b"", noise + data[place:], noise + data[place + len(noise) :]])


def damage_text(random, text):
    lines = text.splitlines(keepends=True) or [""]
    for _ in range(random.randint(1, 3)):
        number = random.randrange(len(lines))
        line = lines[number]
        place = random.randint(0, len(line))
        odd = random.choice([*_ODD_TEXT, "9", "a"]) * random.choice([1, 1, 1, 2, 40, 100_000])
        lines[number] = random.choice(["", line * 2, line[:place], line[:place] + odd + line[place:], odd + "\n"])
    return "".join(lines)


def damage_file(random, file):
    """Mostly keep the format valid, so that the damage gets past the parser."""
    if random.random() < 0.1 or file.suffix not in (".onnx", ".json", ".txt", ".safetensors"):
        file.write_bytes(damage_bytes(random, file.read_bytes()))
    elif file.suffix == ".onnx":
        model = onnx.load(file, load_external_data=False)
        edit = random.choice([_tensor, _tensor, _tensor, _attribute, _node, _port, _port, _output, _metadata])
        print(file.name, edit.__name__, edit(random, model))
        file.write_bytes(model.SerializeToString())
    elif file.suffix == ".json":
        tree = json.loads(file.read_bytes())
        print(file.name, damage_tree(random, tree))
        file.write_text(json.dumps(tree))
    elif file.suffix == ".txt":
        file.write_text(damage_text(random, file.read_text(encoding="utf-8")), encoding="utf-8")
    else:
        tensors = safetensors.numpy.load(file.read_bytes())
        name = random.choice(sorted(tensors))
        odd = {name: odd_array(random, tensors.pop(name))}
        safetensors.numpy.save_file(tensors | random.choice([odd, odd, odd, {}]), file)


def _tensor(random, model):
    constants = [field.t for node in model.graph.node for field in node.attribute if field.HasField("t")]
    tensor = random.choice(random.choice([list(group) for group in (model.graph.initializer, constants) if group]))
    if tensor.external_data:
        entry = random.choice(tensor.external_data)
        entry.value = str(odd_size(random, int(entry.value))) if entry.value.isdecimal() else "absent"
    elif tensor.dims and random.random() < 0.15:  # A shape that the data does not fill.
        tensor.dims[0] = odd_size(random, tensor.dims[0])
    elif random.random() < 0.1:
        tensor.name += "-lost"
    else:
        tensor.CopyFrom(numpy_helper.from_array(odd_array(random, numpy_helper.to_array(tensor)), tensor.name))
    return tensor.name, tensor.dims


def _attribute(random, model):
    nodes = [node for node in model.graph.node if node.attribute and node.op_type != "Constant"]
    if not nodes:
        return None
    node = random.choice(nodes)
    field = random.choice(node.attribute)
    if field.ints:
        place = random.randrange(len(field.ints))
        field.ints[place] = odd_size(random, field.ints[place])
    elif field.HasField("i") and random.random() < 0.8:
        field.i = odd_size(random, field.i)
    else:
        node.attribute.remove(field)
    return node.op_type, field.name, field.i, field.ints


def _node(random, model):
    """Choose the operator first, so that the rare ones get their turn."""
    operator = random.choice(sorted({node.op_type for node in model.graph.node if node.input}))
    node = random.choice([node for node in model.graph.node if node.op_type == operator])
    kind = random.choice(["skip", "swap", "replace", "shorten", "rewire"])
    if kind == "skip":
        node.CopyFrom(onnx.helper.make_node("Identity", node.input[:1], node.output[:1]))
    elif kind == "swap":
        node.input.reverse()
    elif kind == "replace":
        node.op_type = random.choice(_OPERATORS)
    elif kind == "shorten":
        node.input.pop()
    else:
        node.input[random.randrange(len(node.input))] = random.choice(model.graph.node).output[0]
    return kind, operator, node.output


def _port(random, model):
    ports = random.choice([model.graph.input, model.graph.output])
    port = random.choice(ports[:2] if random.random() < 0.5 else ports)
    declared = port.type.tensor_type
    kind = random.choice(["size", "size", "open", "shapeless", "type", "rename", "remove", "reverse"])
    if kind in ("size", "open") and declared.shape.dim:
        axis = random.choice(declared.shape.dim)
        axis.dim_value = odd_size(random, axis.dim_value)
        if kind == "open":
            axis.dim_param = "any"
    elif kind == "shapeless":
        declared.ClearField("shape")
    elif kind == "type":
        declared.elem_type = random.randrange(18)
    elif kind == "rename":
        _rename(model, port.name, "renamed")
        port.name = "renamed"
    elif kind == "remove":
        ports.remove(port)
    else:
        ports.reverse()
    return kind, port.name, declared.elem_type, [axis.dim_value for axis in declared.shape.dim]


def _output(random, model):
    """Put one more operator at the end, so that the graph runs but returns another shape or type."""
    port = random.choice(model.graph.output[:2])
    _rename(model, port.name, "inner")
    casts = [("Cast", {"to": kind}) for kind in (TensorProto.INT64, TensorProto.FLOAT16, TensorProto.DOUBLE)]
    joins = [("Concat", {"axis": axis}) for axis in (0, 1, -1)]
    operator, fields = random.choice([*casts, *joins, ("Flatten", {}), ("ReduceMax", {"keepdims": 0})])
    inputs = ["inner"] * (2 if operator == "Concat" else 1)
    model.graph.node.append(onnx.helper.make_node(operator, inputs, [port.name], **fields))
    port.type.tensor_type.ClearField("shape")
    port.type.tensor_type.elem_type = fields.get("to", port.type.tensor_type.elem_type)
    return port.name, operator, fields


def _rename(model, old, new):
    for names in (names for node in model.graph.node for names in (node.input, node.output)):
        names[:] = [new if name == old else name for name in names]


def _metadata(random, model):
    entries = [entry for entry in model.metadata_props if entry.value.isdecimal()]
    if not entries:
        model.opset_import[0].version = odd_size(random, model.opset_import[0].version)
        return model.opset_import[0].version
    entry = random.choice(entries)
    entry.value = str(random.choice([odd_size(random, int(entry.value))] * 4 + ["", "²", "1,2", "9" * 5000]))
    return entry.key, entry.value[:20]
