"""Every compiled entry point, with odd arguments and with its methods called in any order. It may only raise."""

from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest

from stapes import AttentionOptions
from stapes.audio._levels import N_BANDS, LevelMeter
from stapes.features._mel import MelKernel
from stapes.models.sortformer._cache import SpeakerMemory
from stapes.models.whisper._warping import first_frames
from stapes.nn._linear import Linear
from stapes.nn._median import running_median
from stapes.nn.packing import pack_float, pack_int8, quantize
from stapes.pipeline.speakers._turns import TurnFinder
from stapes.search._ctc import CtcHead
from stapes.search._hotwords import HotwordGraph
from stapes.search._top_k import top_k
from stapes.search.seq2seq._beams import Beams
from stapes.search.seq2seq._scorer import Scorer
from stapes.search.transducer._beam import BeamSearch
from stapes.search.transducer._head import CallbackHead
from stapes.search.transducer._lstm import LstmHead
from stapes.search.transducer._search import GreedySearch, Search
from stapes.search.transducer._stateless import StatelessHead

from fuzzing import REFUSALS, damage_tree, seeds


class Caller:
    def __init__(self, random):
        self.random, self.numbers = random, np.random.default_rng(random.getrandbits(32))
        self.n_returned = 0

    def size(self):
        return self.random.choice([1, 2, 3, 5, 16, 17, 40])

    def floats(self, *shape):
        return self.numbers.random(shape, np.float32)

    def linear(self, n_inputs, n_outputs):
        weights, bias = self.floats(n_inputs, n_outputs) - 0.5, self.floats(n_outputs)
        return self.random.choice([pack_int8(*quantize(weights), bias), pack_float(weights, bias)])

    def __call__(self, function, *arguments, **keywords):
        """Call with the right arguments, or now and then with one of them damaged. Return None if it refuses."""
        given = [list(arguments), keywords]
        if (arguments or keywords) and self.random.random() < 0.3:
            damage_tree(self.random, self.random.choice([part for part in given if part]))
        with suppress(*REFUSALS, MemoryError):  # It is for the callers to keep sizes sensible.
            result = function(*given[0], **given[1])
            self.n_returned += 1
            return result
        return None

    def in_any_order(self, *calls):
        for call in self.random.choices(calls, k=12):
            call()


def kernels(call):
    rows, columns = call.size(), call.size()
    call(top_k, call.floats(rows * columns), call.size())
    call(running_median, call.floats(rows, columns), call.size(), columns // 2, columns)
    call(first_frames, call.floats(rows, columns))
    call(LevelMeter().feed, call.floats(rows, columns))
    call(LevelMeter().feed, call.floats(rows, N_BANDS))
    if linear := call(Linear, call.linear(columns, call.size())):
        call(linear, call.floats(rows, columns))


def features(call):
    length, hop, n_frames = call.size(), call.size(), call.size() * 2 - 1
    fft_size = length + call.size() - 1
    settings = {"hop": hop, "fft_size": fft_size, "remove_mean": True, "preemphasis": 0.9, "floor": 0.1, "offset": 0}
    if kernel := call(MelKernel, call.floats(length), call.floats(fft_size // 2 + 1, call.size()), **settings):
        call(kernel.compute, call.floats((n_frames - 1) * hop + length), n_frames)


def transducer(call):
    width, n_tokens, channels, context = call.size(), call.size(), call.size(), call.random.randint(1, 8)
    weights = {"embedding": call.floats(n_tokens + 1, channels), "mixing": call.floats(context, 1, channels)}
    weights |= {"projection": call.linear(channels, width), "output": call.linear(width, n_tokens)}
    callbacks = [
        lambda tokens, memories: (call(np.copy, call.floats(len(tokens), width)), memories),
        lambda frames, _: call(np.copy, call.floats(len(frames), n_tokens)),
    ]
    sizes = {"width": width, "n_tokens": n_tokens, "prediction_width": width, "memory_width": context}
    lstm = {"embedding": call.floats(n_tokens, channels), "durations": [0, 1, 3]}
    lstm["layers"] = [{part: call.linear(channels, 4 * channels) for part in ("input", "recurrent")}] * 2
    lstm |= {"prediction_projection": call.linear(channels, 5), "frame_projection": call.linear(width, 5)}
    heads = [call(StatelessHead, weights), call(CallbackHead, *callbacks, **sizes)]
    heads += [call(LstmHead, lstm | {"output": call.linear(5, n_tokens + 3)}), call(CtcHead, weights)]
    head = call.random.choice(heads)
    hotwords = call(HotwordGraph, [0.0, 1.0], [{n_tokens - 1: [1, 1.0]}, {0: [0, 2.0]}], n_tokens)
    rules = {"unknown": n_tokens // 2, "blank_penalty": 1.0, "suppressed": [n_tokens // 3], "hotwords": hotwords}
    call(Search, head, 1, 1, **rules)
    greedy, beam = call(GreedySearch, head, most_symbols=3, **rules), call(BeamSearch, head, 5, **rules)
    if head:
        call(head.run, np.zeros((3, context), np.int32), call.floats(3, width))
    for search in filter(None, [greedy, beam]):
        call.in_any_order(
            lambda search=search: call(search.advance, call.floats(call.size(), width)),
            lambda search=search: call(search.commit, len(search.best()) // 2),
        )


def attention(call):
    n_tokens, width, prompt, room = call.size(), call.random.randint(1, 5), call.size(), call.size()
    rules = call(SimpleNamespace, end_token=0, suppressed=[n_tokens // 2], suppressed_first=[0], n_frames=call.size())
    options = AttentionOptions(repetition_penalty=call.random.choice([1, 1.5]))
    scorer = call(lambda size: Scorer(size, rules, options, 0), n_tokens)  # No check can tell an odd address.
    if beams := call(Beams, width, scorer, prompt, room, call.size(), 1.0):
        call.in_any_order(
            lambda: call(beams.extend, call.floats(1, n_tokens)),
            lambda: call(beams.extend, call.floats(width, n_tokens)),
            lambda: call(beams.copy_forks, np.zeros((2, width, 2, prompt + room - 1, 3), np.uint8)),
            lambda: call(beams.best),
        )


def diarization(call):
    width, n_speakers, chunk = call.size(), call.random.randint(1, 4), call.size()
    sizes = {"cache": 4 * n_speakers + call.size(), "fifo": call.size(), "update_period": call.size(), "chunk": chunk}
    if memory := call(SpeakerMemory, width, n_speakers, **sizes):
        for _ in range(8):
            predictions = call.floats(len(memory.cache) + len(memory.fifo) + chunk + 2, n_speakers)
            call(memory.update, call.floats(chunk + 2, width), predictions, 1, 1)
    if turns := call(TurnFinder, n_speakers, *call.floats(2).tolist(), *call.random.choices([0, 50_000], k=4)):
        call.in_any_order(lambda: call(turns.feed, call.floats(5 * chunk, n_speakers)), turns.finish, turns.unfinished)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("exercise", [kernels, features, transducer, attention, diarization])
@seeds(4)
def test_odd_arguments_only_raise(exercise, random):
    call = Caller(random)
    for _ in range(30):
        exercise(call)
    assert call.n_returned > 20  # Or else the right arguments have changed, and this tests nothing.
