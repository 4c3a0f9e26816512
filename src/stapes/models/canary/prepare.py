"""Preparing Canary's graphs for the engine. The weights are checked in float32, where no rounding can hide a fault."""

import math
from pathlib import Path

from stapes.models.canary.graph_weights import KINDS, read_decoder
from stapes.models.canary.network import LONGEST_SECONDS, languages_of
from stapes.models.canary.probe import DecoderProbe
from stapes.models.canary.sessions import SessionDecoder
from stapes.models.fastconformer.prepare_graph import prepare_encoder
from stapes.models.seq2seq.engine import FusedDecoder, FusedEncoder
from stapes.models.seq2seq.nemo import FRAMES_PER_SECOND, features_of
from stapes.models.transformer.prepare import write_decoder
from stapes.onnx.dataflow import Dataflow
from stapes.onnx.layers import rounds_inputs
from stapes.onnx.reading import read_graph
from stapes.protocols import LoadSettings, Tree
from stapes.sources.checks import EXACT, INT8_NETWORK, speech_like
from stapes.sources.memory import release_memory
from stapes.sources.store import Store, Unstored
from stapes.text.vocabulary import read_token_list

_LONGEST_FRAMES = math.ceil((LONGEST_SECONDS + 1) * FRAMES_PER_SECOND)


def prepare_graphs(store: Store, encoder_file: Path, decoder_file: Path, tokens: Path, *, int8: bool) -> Tree:
    encoder = prepare_encoder(store, encoder_file, int8=int8, longest=_LONGEST_FRAMES, projected=True)
    fused = FusedEncoder(store.read(encoder), threads=1)
    states = fused.encode(features_of(speech_like(3), fused.n_mels))
    del fused
    published = SessionDecoder(decoder_file, LoadSettings())
    vocabulary = read_token_list(tokens, published.n_vocabulary)
    probe = DecoderProbe(published, states, vocabulary)
    del published  # It and the engine's float32 form each hold all the decoder's weights, so they take turns.
    release_memory()

    flow = Dataflow(read_graph(decoder_file).graph, ["input_ids", "encoder_embeddings"], KINDS)
    exact = write_decoder(Unstored(), *read_decoder(flow), states[0], int8=False, longest=_LONGEST_FRAMES)
    probe.require_agreement(FusedDecoder(exact, 1), INT8_NETWORK["canary"] if rounds_inputs(flow.graph) else EXACT)
    del exact
    decoder = write_decoder(store, *read_decoder(flow), states[0], int8=int8, longest=_LONGEST_FRAMES)
    return {
        "encoder": encoder,
        "decoder": decoder,
        "vocabulary": vocabulary.to_tree(),
        "languages": languages_of(vocabulary),
    }
