"""SentencePiece vocabularies for the miniatures' language."""

import io

import sentencepiece


def train_pieces(sentences, size, **options):
    """A BPE model. With few pieces, the rarer words take several."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences),
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        character_coverage=1.0,
        normalization_rule_name="identity",
        bos_id=-1,
        eos_id=-1,
        minloglevel=2,
        **options,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def list_pieces(model):
    return [model.id_to_piece(index) for index in range(model.get_piece_size())]


def write_vocabulary(path, pieces):
    path.write_text("".join(f"{piece} {index}\n" for index, piece in enumerate(pieces)), encoding="utf-8")
