"""The part of attention's scores that depends on the distance between two frames."""

import numpy as np
import onnx_ir as ir

from stapes.onnx.editing import Builder
from stapes.protocols import Floats


class RelativePositions:
    """Builds the position scores of each layer, sharing what depends only on the number of frames."""

    def __init__(self, build: Builder, encodings: Floats, sequence: ir.Value, usual_frames: int) -> None:
        """`encodings` has a row for each distance, in descending order; `sequence` is [1, time, width]."""
        self._build = build
        centre = (len(encodings) + 1) // 2
        usual_frames = min(usual_frames, centre)
        # T frames have 2T - 1 distances. One more column, never read, keeps the shift valid for a single frame.
        columns = np.pad(encodings, [(0, 1), (0, 0)]).T
        self._usual_columns = columns[:, centre - usual_frames : centre + usual_frames]
        self._all_columns = build.constant(columns)
        self._frames = frames = build.op("Gather", build.op("Shape", sequence), [1])
        self._is_usual = build.op("LessOrEqual", frames, [usual_frames])
        self._usual_window, self._window = (
            (build.op("Sub", [middle], frames), build.op("Add", [middle], frames), build.constant([-1]))
            for middle in (usual_frames, centre)
        )
        self._first = build.op("Sub", frames, [1])
        self._stride = build.op("Add", frames, self._first)
        self._last = build.op("Add", self._first, build.op("Mul", frames, self._stride))

    def scores(self, queries: ir.Value, bias: Floats, weights: Floats) -> ir.Value:
        """[1, heads, time, time], from `queries` [1, time, width], their `bias` [heads, size] and the projection."""
        op = self._build.op
        n_heads, size = bias.shape
        queries = op("Reshape", op("Add", queries, bias.ravel()), [1, -1, n_heads, size])
        keys = op("Reshape", self._projected(weights), [1, n_heads, size, -1])
        by_distance = op("MatMul", op("Transpose", queries, perm=[0, 2, 1, 3]), keys)
        # Row i needs its columns from T - 1 - i on, so reading with a stride of one less lines the rows up.
        flat = op("Slice", op("Reshape", by_distance, [1, n_heads, -1]), self._first, self._last, [2])
        rows = op("Reshape", flat, op("Concat", [1, n_heads], self._frames, self._stride, axis=0))
        return op("Slice", rows, [0], self._frames, [3])

    def _projected(self, weights: Floats) -> ir.Value:
        """[width, 2 * time]. As a left operand the weights are not packed, so they stay on disk until needed."""
        stored, computed = (Builder(ir.Graph([], [], nodes=[], name=name)) for name in ("stored", "computed"))
        table = self._build.constant(weights.T @ self._usual_columns)
        stored.graph.outputs.append(stored.op("Slice", table, *self._usual_window))
        window = computed.op("Slice", self._all_columns, *self._window)
        computed.graph.outputs.append(computed.op("MatMul", self._build.constant(weights.T), window))
        for branch in (stored, computed):
            branch.graph.outputs[0].dtype = ir.DataType.FLOAT
        return self._build.op("If", self._is_usual, then_branch=stored.graph, else_branch=computed.graph)
