"""NeMo's encoder-decoder models on the engine: a FastConformer, and a transformer decoder that attends to it."""

from collections.abc import Sequence

from stapes.models.fastconformer._encoder import Encoder
from stapes.models.transformer.decoder import Context, Decoder
from stapes.nn import instruction_set
from stapes.protocols import Floats, Tree
from stapes.results import ModelInfo
from stapes.search.seq2seq.search import Move
from stapes.text.vocabulary import Vocabulary


class FusedEncoder:
    def __init__(self, tree: Tree, threads: int) -> None:
        self._encoder, self._threads = Encoder(tree), threads
        self.n_mels = self._encoder.n_mels

    def encode(self, features: Floats) -> Floats:
        return self._encoder.encode(features, self._threads)[None]


class FusedDecoder:
    most_pieces = 8  # A step is bound by reading the weights, so these cost little more than one.

    def __init__(self, tree: Tree, threads: int) -> None:
        self._decoder = Decoder(tree, threads)
        self.n_vocabulary, self.n_positions = self._decoder.n_tokens, self._decoder.n_positions

    def start(self, states: Floats, prompt: Sequence[int], n_beams: int, max_tokens: int) -> tuple[Context, Floats]:
        context = self._decoder.context(self._decoder.listen(states[0]), n_beams, len(prompt) + max_tokens)
        return context, context.read(prompt, [len(prompt) - 1])[0]

    def advance(self, moves: Sequence[Move[Context]]) -> list[Floats]:
        return self._decoder.advance(moves)


def open_network(
    family: str, tree: Tree, threads: int
) -> tuple[ModelInfo, FusedEncoder, FusedDecoder, Vocabulary, int]:
    """What a family's `build_model` takes. The last is the number of positions for the prompt and the text."""
    info = ModelInfo(family, tuple(tree["languages"]), tree["precision"], f"fused ({instruction_set()})")
    encoder, decoder = FusedEncoder(tree["encoder"], threads), FusedDecoder(tree["decoder"], threads)
    n_positions = min(tree["n_positions"], decoder.n_positions)
    return info, encoder, decoder, Vocabulary.from_tree(tree["vocabulary"]), n_positions
