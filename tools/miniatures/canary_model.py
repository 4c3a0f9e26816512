"""A tiny Canary from NeMo's modules, and its export in the layout of istupakov/canary-180m-flash-onnx."""

import json

import torch
from canary_text import END, PIECES
from nemo_parts import FASTCONFORMER, MEL, ConformerEncoder, TokenClassifier, get_nemo_transformer
from pieces import write_vocabulary

WIDTH = 96
DECODER_LAYERS = 3
MAX_TOKENS = 1024
MAX_FRAMES = 640  # 51 s. The table of positions is stored in the graph, and NeMo's 5000 would outweigh the weights


class Encoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = ConformerEncoder(**FASTCONFORMER, n_layers=4, xscaling=False, pos_emb_max_len=MAX_FRAMES)
        self.encoder_decoder_proj = torch.nn.Linear(FASTCONFORMER["d_model"], WIDTH)

    def forward(self, audio_signal, length, bypass_pre_encode=False):
        states, lengths = self.encoder(audio_signal=audio_signal, length=length, bypass_pre_encode=bypass_pre_encode)
        embeddings = self.encoder_decoder_proj(states.permute(0, 2, 1))
        frames = torch.arange(embeddings.shape[1]).expand(lengths.shape[0], embeddings.shape[1])
        return embeddings, (frames < lengths.unsqueeze(1)).to(torch.int64)


class Decoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        settings = {
            "vocab_size": len(PIECES),
            "max_sequence_length": MAX_TOKENS,
            "num_token_types": 0,
            "learn_positional_encodings": False,
            "hidden_size": WIDTH,
            "inner_size": 2 * WIDTH,
            "num_layers": DECODER_LAYERS,
            "num_attention_heads": 3,
            "hidden_act": "relu",
            "pre_ln": True,
        }
        self.decoder = get_nemo_transformer(config_dict=settings, encoder=False, pre_ln_final_layer_norm=True)
        self.classifier = TokenClassifier(hidden_size=WIDTH, num_classes=len(PIECES), log_softmax=True)
        # NeMo clones one layer, and leaves the tokens far larger than their positions.
        for module in self.decoder.modules():
            if isinstance(module, torch.nn.Linear):
                module.reset_parameters()
        torch.nn.init.normal_(self.decoder.embedding.token_embedding.weight, std=0.07)

    def forward(self, input_ids, encoder_embeddings, encoder_mask, decoder_mems):
        states, _ = self.decoder.decoder(
            decoder_states=self.decoder.embedding(input_ids=input_ids, start_pos=decoder_mems.shape[2]),
            decoder_mask=(input_ids != END).float(),
            encoder_states=encoder_embeddings,
            encoder_mask=encoder_mask,
            decoder_mems_list=decoder_mems,
            return_mems=True,
            return_mems_as_list=False,
        )
        return self.classifier(hidden_states=states[-1, :, -1:]), states


def export(encoder, decoder, folder):
    encoded_axes = {name: {0: "batch", 1: "encoded_len"} for name in ("encoder_embeddings", "encoder_mask")}
    features = torch.randn(2, MEL["features"], 400), torch.tensor([400, 333])
    torch.onnx.export(
        encoder,
        features,
        folder / "encoder-model.onnx",
        input_names=["audio_signal", "length"],
        output_names=list(encoded_axes),
        dynamic_axes={"audio_signal": {0: "batch", 2: "seq_len"}, "length": {0: "batch"}} | encoded_axes,
        dynamo=False,
    )
    torch.onnx.export(
        decoder,
        (torch.full((2, 10), END + 1), *encoder(*features), torch.zeros(DECODER_LAYERS + 2, 2, 0, WIDTH)),
        folder / "decoder-model.onnx",
        input_names=["input_ids", *encoded_axes, "decoder_mems"],
        output_names=["logits", "decoder_hidden_states"],
        dynamic_axes={"input_ids": {0: "batch", 1: "input_len"}, "decoder_mems": {1: "batch", 2: "mems_len"}}
        | encoded_axes,
        dynamo=False,
    )
    write_vocabulary(folder / "vocab.txt", PIECES)
    config = {
        "model_type": "nemo-conformer-aed",
        "features_size": MEL["features"],
        "subsampling_factor": FASTCONFORMER["subsampling_factor"],
        "max_sequence_length": MAX_TOKENS,
    }
    (folder / "config.json").write_text(json.dumps(config, indent=4) + "\n")
