"""The Zipformer2 encoder (Yao et al., "Zipformer", ICLR 2024): stacks of layers, each stack at its own frame rate.

Streaming and offline models run the same code. A pass may hold several chunks, which then share one reading of the
weights and get exactly the results that they would get one by one.
"""

cimport cython

import numpy as np

from stapes.nn._layers cimport SWOOSH_L, FeedForward, planned_linear, project
from stapes.nn._linear cimport Linear
from stapes.nn._matrix cimport as_matrix, clear, copy, divide_up, item, require, some_columns
from stapes.nn._primitives cimport Matrix
from stapes.nn._scratch cimport Plan, Workspace, take, take_padded
from stapes.nn._team cimport Scratch
from stapes.models.zipformer._attention cimport AttentionWeights, NonlinearAttention, SelfAttention
from stapes.models.zipformer._basics cimport BiasNorm, Bypass, Downsample
from stapes.models.zipformer._convolution cimport Convolution
from stapes.models.zipformer._front_end cimport REACH, FrontEnd, convolved_frames
from stapes.models.zipformer._state cimport Span, StateLayout

cdef enum:
    STREAMING_PASS = 256  # Most frames in a pass of several chunks: 5 s, by when the weights no longer set the pace.
    LARGEST_SPAN = 1 << 16
    LONG_AGO = 1 << 30  # Frames matter only until the left context is full, so their count stops here.


@cython.final
cdef class Layer:
    cdef AttentionWeights attention_weights
    cdef FeedForward feed_forward1, feed_forward2, feed_forward3
    cdef NonlinearAttention nonlinear_attention
    cdef SelfAttention self_attention1, self_attention2
    cdef Convolution convolution1, convolution2
    cdef Bypass middle_bypass, bypass
    cdef BiasNorm norm

    def __init__(self, weights, Plan plan not None, StateLayout layout not None, Span longest, Py_ssize_t width):
        cdef Py_ssize_t rows = longest.n_chunks * longest.chunk
        self.attention_weights = AttentionWeights(weights["attention_weights"], plan, layout, longest, width)
        cdef Py_ssize_t n_heads = self.attention_weights.n_heads
        self.feed_forward1 = FeedForward(weights["feed_forward1"], plan, rows, width, SWOOSH_L)
        self.nonlinear_attention = NonlinearAttention(weights["nonlinear_attention"], plan, layout, longest, width)
        self.self_attention1 = SelfAttention(weights["self_attention1"], plan, layout, longest, width, n_heads)
        self.convolution1 = Convolution(weights["convolution1"], plan, layout, longest, width)
        self.feed_forward2 = FeedForward(weights["feed_forward2"], plan, rows, width, SWOOSH_L)
        self.middle_bypass = Bypass(weights["middle_bypass"], width)
        self.self_attention2 = SelfAttention(weights["self_attention2"], plan, layout, longest, width, n_heads)
        self.convolution2 = Convolution(weights["convolution2"], plan, layout, longest, width)
        self.feed_forward3 = FeedForward(weights["feed_forward3"], plan, rows, width, SWOOSH_L)
        self.norm = BiasNorm(weights["norm"], width)
        self.bypass = Bypass(weights["bypass"], width)

    cdef void apply(self, Scratch scratch, float* state, Span span, Matrix x) noexcept nogil:
        cdef Matrix original = take(&scratch, x.rows, x.columns)
        cdef Matrix weights = take_padded(&scratch, self.attention_weights.n_heads * x.rows, span.left + span.chunk)
        copy(x, original)
        self.attention_weights.compute(scratch, state, span, x, weights)
        self.feed_forward1.add(scratch, x, x)
        self.nonlinear_attention.add(scratch, state, span, weights, x)
        self.self_attention1.add(scratch, state, span, weights, x)
        self.convolution1.add(scratch, state, span, x)
        self.feed_forward2.add(scratch, x, x)
        self.middle_bypass.apply(original, x, 1, x)
        self.self_attention2.add(scratch, state, span, weights, x)
        self.convolution2.add(scratch, state, span, x)
        self.feed_forward3.add(scratch, x, x)
        self.norm.apply(scratch.cpu, x)
        self.bypass.apply(original, x, 1, x)


@cython.final
cdef class Stack:
    cdef tuple layers
    cdef Downsample downsample  # None at the full rate, as is the bypass.
    cdef Bypass bypass
    cdef Py_ssize_t width, factor, left, n_layers

    def __init__(self, weights, Plan plan not None, StateLayout layout not None, Span longest):
        self.width, self.left, self.factor = weights["width"], weights["left_context"], 1
        require(0 < self.width <= LARGEST_SPAN and 0 <= self.left <= LARGEST_SPAN, "a stack")
        if "downsample" in weights:
            self.downsample = Downsample(weights["downsample"])
            self.bypass = Bypass(weights["bypass"], self.width)
            self.factor = self.downsample.factor
        require(longest.n_chunks == 1 or longest.chunk % self.factor == 0, "a stack's chunks")
        plan.allow(longest.n_chunks * longest.chunk, self.width)
        longest = self._own(longest)
        self.layers = tuple([Layer(layer, plan, layout, longest, self.width) for layer in weights["layers"]])
        self.n_layers = len(self.layers)

    cdef Span _own(self, Span span) noexcept nogil:
        return Span(span.n_chunks, divide_up(span.chunk, self.factor), self.left, span.seen // self.factor)

    cdef Matrix apply(self, Scratch scratch, float* state, Span span, Matrix previous, Matrix features) noexcept nogil:
        """Take the previous output, cut or padded to this width, and overwrite the first channels of `features`."""
        cdef Py_ssize_t index, shared = min(previous.columns, self.width)
        cdef Matrix original = take(&scratch, previous.rows, self.width), x = original
        cdef Matrix out = some_columns(features, 0, self.width)
        copy(some_columns(previous, 0, shared), original)
        clear(some_columns(original, shared, self.width - shared))
        if self.downsample is not None:
            x = take(&scratch, divide_up(original.rows, self.factor), self.width)
            self.downsample.apply(original, x)
        for index in range(self.n_layers):
            (<Layer>item(<void*>self.layers, index)).apply(scratch, state, self._own(span), x)
        if self.downsample is not None:
            self.bypass.apply(original, x, self.factor, out)
        else:
            copy(x, out)
        return out


@cython.final
cdef class State:
    """What one stream remembers between passes."""

    cdef float[::1] caches
    cdef Py_ssize_t n_frames

    def __init__(self, Encoder encoder not None):
        self.caches = np.zeros(encoder.layout.size, np.float32)


@cython.final
cdef class Encoder:
    """Holds only weights, so threads may share it."""

    cdef readonly Py_ssize_t most_chunks
    cdef Plan plan
    cdef StateLayout layout
    cdef FrontEnd front_end
    cdef tuple stacks
    cdef Downsample downsample
    cdef Linear output
    cdef Py_ssize_t n_mels, n_stacks, chunk
    cdef bint streaming

    def __init__(self, weights):
        self.n_mels, self.chunk, self.streaming = weights["n_mels"], weights["chunk"], weights["streaming"]
        require(0 < self.chunk <= LARGEST_SPAN, "the chunk")  # Offline, this is the longest input.
        require(0 < self.n_mels <= LARGEST_SPAN, "the features")
        self.most_chunks = max(STREAMING_PASS // self.chunk, 1) if self.streaming else 1
        self.plan, self.layout = Plan(), StateLayout()
        cdef Py_ssize_t most_frames = self.most_chunks * self.chunk
        self.front_end = FrontEnd(weights["front_end"], self.plan, self.layout, self.n_mels)
        self.plan.allow(most_frames, self.front_end.output.n_outputs)
        cdef Span longest = Span(self.most_chunks, self.chunk, 0, 0)
        self.stacks = tuple([Stack(stack, self.plan, self.layout, longest) for stack in weights["stacks"]])
        self.n_stacks = len(self.stacks)
        self.downsample = Downsample(weights["downsample"])
        require(not self.streaming or self.chunk % self.downsample.factor == 0, "the chunk")
        widest = max([(<Stack>stack).width for stack in self.stacks])
        self.output = planned_linear(weights["output"], self.plan, most_frames, widest)

    def encode(self, const float[:, ::1] mels not None, State state not None, enter_stage=None):
        """Encode one utterance, or the windows of up to `most_chunks` chunks, to [frames, joiner width].

        `enter_stage` is called before each stack, with its number from 1.
        """
        cdef Py_ssize_t n_frames = convolved_frames(mels.shape[0]) - (REACH if self.streaming else 0)
        cdef Span span = Span(1, n_frames, 0, state.n_frames)
        if self.streaming:
            span.n_chunks, span.chunk = n_frames // self.chunk, self.chunk
        require(0 < n_frames == span.n_chunks * span.chunk <= self.most_chunks * self.chunk, "the encoder's input")
        require(mels.shape[1] == self.n_mels, "the encoder's input")
        require(len(state.caches) == self.layout.size, "the encoder's state")

        result = np.empty((divide_up(n_frames, self.downsample.factor), self.output.n_outputs), np.float32)
        cdef float[:, ::1] out = result
        state.n_frames = min(state.n_frames + n_frames, <Py_ssize_t>LONG_AGO)
        cdef Workspace workspace = self.plan.borrow(1)
        with workspace, nogil:
            self._encode(workspace.scratch, &state.caches[0], span, as_matrix(mels), as_matrix(out), enter_stage)
        return result

    cdef int _encode(
        self, Scratch scratch, float* state, Span span, Matrix mels, Matrix out, enter_stage
    ) except -1 nogil:
        cdef Py_ssize_t index
        cdef Matrix x = take(&scratch, span.n_chunks * span.chunk, self.front_end.output.n_outputs)
        # Each channel of the result comes from the last stack that is wide enough to have it.
        cdef Matrix features = take(&scratch, x.rows, self.output.n_inputs)
        self.front_end.apply(scratch, state, mels, span.seen == 0, x)
        for index in range(self.n_stacks):
            if enter_stage is not None:
                with gil:
                    enter_stage(index + 1)
            x = (<Stack>item(<void*>self.stacks, index)).apply(scratch, state, span, x, features)
        cdef Matrix downsampled = take(&scratch, out.rows, features.columns)
        self.downsample.apply(features, downsampled)
        project(scratch, self.output, downsampled, out)
        return 0
