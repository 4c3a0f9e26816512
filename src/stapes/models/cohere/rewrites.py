"""Lightening Cohere Transcribe's graphs without touching a weight.

Only their ports are known for certain, so each change first looks for the structure that it needs.
"""

from collections.abc import Mapping

import onnx_ir as ir

from stapes.errors import CannotAccelerateError
from stapes.onnx.editing import Builder, made_by, replace, tidy
from stapes.onnx.quantize import INT8_ARITHMETIC
from stapes.onnx.splitting import attend_from_all_beams, with_outputs

_DISPLACED = "displaced."


def set_accuracy_level(model: ir.Model) -> bool:
    """Multiply block-quantised weights as integers, lest each run unpack them. Return whether anything changed."""
    changed = False
    for node in model.graph.all_nodes():
        if node.op_type == "MatMulNBits" and node.attributes.get_int("accuracy_level") != INT8_ARITHMETIC:
            node.attributes["accuracy_level"] = ir.AttrInt64("accuracy_level", INT8_ARITHMETIC)
            changed = True
    return changed


def split_cross_caches(model: ir.Model, cross_names: Mapping[str, str]) -> tuple[ir.Model, ir.Model]:
    """Return a graph that computes the cross caches, and a step that only reads them. `model` is used up.

    `cross_names` leads from each cross cache's input to its output.
    """
    cross = with_outputs(model, set(cross_names.values()))
    inputs = {value.name: value for value in model.graph.inputs}
    outputs = {value.name: value for value in model.graph.outputs}
    for past, present in cross_names.items():
        kept = ir.Value(name=past, type=inputs[past].type, shape=inputs[past].shape)
        inputs[past].name = f"{_DISPLACED}{past}"
        model.graph.inputs.append(kept)
        copy = made_by(outputs[present], "Identity")
        computed = (copy and copy.inputs[0]) or outputs[present]
        for node, index in list(computed.uses()):
            node.replace_input_with(index, kept)
    step = with_outputs(model, {name for name in outputs if name} - set(cross_names.values()))
    if any(str(value.name).startswith((_DISPLACED, "encoder_hidden_states")) for value in step.graph.inputs):
        raise CannotAccelerateError("the decoder's cross caches cannot be computed apart from its steps")
    return cross, step


def share_cross_caches(step: ir.Model, cross_names: Mapping[str, str]) -> bool:
    """Let all beams read one row of the cross caches, if only plain fused attention reads them. Return whether so."""
    caches = [value for value in step.graph.inputs if value.name in cross_names]
    readers = list(dict.fromkeys(node for cache in caches for node in cache.consumers()))
    for node in readers:
        plain = not any(node.inputs[3:]) and len(node.outputs) == 1 and not node.attributes.get_int("unidirectional")
        if node.op_type != "MultiHeadAttention" or not plain or not set(node.inputs[1:3]) <= set(caches):
            return False
    for cache in caches:
        if cache.shape:
            cache.shape = ir.Shape([1, *cache.shape[1:]])
    for node in readers:
        query, keys, values = filter(None, node.inputs)
        attributes = {name: attribute.value for name, attribute in node.attributes.items()}
        replace(node.outputs[0], attend_from_all_beams(Builder(step.graph), query, keys, values, **attributes))
    tidy(step)
    return True


def appends_in_place(step: ir.Model, cache_names: Mapping[str, str]) -> bool:
    """Whether each self-attention cache goes straight through GroupQueryAttention, and nothing else looks at it."""
    outputs = {value.name: value for value in step.graph.outputs}
    for past in step.graph.inputs:
        if past.name and past.name in cache_names:
            present = outputs[cache_names[past.name]]
            attention = made_by(present, "GroupQueryAttention")
            if attention is None or list(past.consumers()) != [attention] or present.uses():
                return False
    return True
