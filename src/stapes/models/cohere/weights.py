"""The parts of a transformers checkpoint. The published one has NeMo's names for its tensors and its settings."""

from collections.abc import Mapping
from typing import Any

from stapes.models.cohere.network import LANGUAGES, LENGTHS
from stapes.models.fastconformer.config import read_size, require_settings
from stapes.models.fastconformer.weights import read_encoder
from stapes.models.seq2seq.prepare import Parts, read_section, read_vocabulary
from stapes.models.seq2seq.weights import DecoderTensors
from stapes.models.transformer.weights import Design
from stapes.sources.checkpoint import Checkpoint
from stapes.sources.folder import CONFIG, ModelFiles, checkpoint_files
from stapes.text.files import read_json
from stapes.text.vocabulary import WORD_START

_ENCODER_DEFAULTS = {
    "hidden_size": 1280,
    "intermediate_size": 5120,
    "num_hidden_layers": 48,
    "num_attention_heads": 8,
    "num_mel_bins": 128,
    "scale_input": False,
}
# From a part of NeMo's name to the same part of transformers'.
_RENAMINGS = {
    "pre_encode.conv.": "subsampling.layers.",
    "pre_encode.out.": "subsampling.linear.",
    ".linear_q.": ".q_proj.",
    ".linear_k.": ".k_proj.",
    ".linear_v.": ".v_proj.",
    ".linear_out.": ".o_proj.",
    ".linear_pos.": ".relative_k_proj.",
    ".pos_bias_": ".bias_",
    ".batch_norm.": ".norm.",
    "encoder_decoder_proj.": "decoder.proj.",
    "transf_decoder._embedding.token_embedding.": "decoder.embed_tokens.",
    "transf_decoder._embedding.position_embedding.pos_enc": "decoder.pos_emb.weight",
    "transf_decoder._embedding.layer_norm.": "decoder.embedding_layernorm.",
    "transf_decoder._decoder.layers.": "decoder.layers.",
    "transf_decoder._decoder.final_layer_norm.": "decoder.norm.",
    ".first_sub_layer.": ".self_attn.",
    ".second_sub_layer.": ".encoder_attn.",
    ".third_sub_layer.": ".mlp.",
    ".query_net.": ".q_proj.",
    ".key_net.": ".k_proj.",
    ".value_net.": ".v_proj.",
    ".out_projection.": ".o_proj.",
    ".dense_in.": ".fc1.",
    ".dense_out.": ".fc2.",
    ".layer_norm_1.": ".input_layernorm.",
    ".layer_norm_2.": ".post_attention_layernorm.",
    ".layer_norm_3.": ".final_layernorm.",
    "log_softmax.mlp.layer0.": "proj_out.",
}


def read_parts(files: ModelFiles) -> Parts:
    config = read_json(files.folder / CONFIG)
    checkpoint = Checkpoint([files.folder / name for name in checkpoint_files(files.names)], renamings=_RENAMINGS)
    decoder = DecoderTensors(checkpoint, config, tied=bool(config.get("tie_word_embeddings")))
    encoder_config = _ENCODER_DEFAULTS | read_section(config, "encoder_config")
    _check_nemo_settings(config, encoder_config["scale_input"], decoder.design)
    projection = decoder.linear("decoder.proj", read_size(encoder_config, "hidden_size"), decoder.width)
    return Parts(
        checkpoint=checkpoint,
        config=config,
        encoder=read_encoder(checkpoint, encoder_config, projection),
        decoder=decoder,
        positions=checkpoint.tensor("decoder.pos_emb.weight", decoder.n_positions, decoder.width),
        vocabulary=read_vocabulary(files, decoder),
        first_piece=WORD_START,
        languages=LANGUAGES,
        longest_seconds=LENGTHS.longest,
    )


def _check_nemo_settings(config: Mapping[str, Any], scale_input: object, design: Design) -> None:
    """As in transformers, they decide nothing. Any others that disagree show in the tensors' names and shapes."""
    contexts = {"att_context_size": ([-1, -1], None), "conv_context_size": ([4, 4], None)}
    require_settings(read_section(config, "encoder"), contexts | {"xscaling": scale_input})
    layers = {"num_attention_heads": design.n_heads, "hidden_act": design.activation, "pre_ln": True}
    require_settings(read_section(read_section(config, "transf_decoder"), "config_dict"), layers)
