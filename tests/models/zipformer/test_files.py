import pytest

from stapes import StapesError
from stapes.models.zipformer.files import select_files
from stapes.protocols import LoadSettings

PARTS = ("encoder", "decoder", "joiner")
X_ASR = [
    f"deployment/models/chunk-{latency}ms-model/{name}"
    for latency in (160, 480, 960, 1920)
    for name in [*(f"{part}-{latency}ms.onnx" for part in PARTS), "tokens.txt"]
]


def graphs(stem, *types):
    return [f"{part}{stem}{suffix}.onnx" for part in PARTS for suffix in types or [""]]


def select(names, **settings):
    return select_files(names, LoadSettings(**settings))


@pytest.mark.parametrize("stem", ["", "-epoch-12-avg-8", "-iter-5-avg-1-chunk-16-left-128"])
def test_each_part_gets_its_best_precision(stem):
    names = [*graphs(stem, "", ".int8", ".fp16"), "tokens.txt", "bpe.model", "test_wavs/0.wav"]
    assert select(names) == [f"encoder{stem}.int8.onnx", f"decoder{stem}.onnx", f"joiner{stem}.int8.onnx", "tokens.txt"]
    assert select(names, precision="float32") == [*graphs(stem), "tokens.txt"]


@pytest.mark.parametrize("suffix", ["", ".int8", ".fp16"])
def test_a_folder_with_one_precision_is_used_as_it_is(suffix):
    names = [*graphs("", suffix), "tokens.txt"]
    assert select(names) == names


@pytest.mark.parametrize("latency", ["160ms", "480ms", "960ms", "1920ms"])
def test_a_variant_selects_one_latency_and_its_tokens(latency):
    assert select(X_ASR, variant=latency) == [name for name in X_ASR if f"chunk-{latency}" in name]


def test_a_variant_may_be_part_of_the_stem():
    names = [*graphs("-chunk-16-left-64"), *graphs("-chunk-16-left-128"), "tokens.txt"]
    assert select(names, variant="left-128") == names[3:]


def test_icefalls_own_layout_and_external_weights_are_found():
    names = [*(f"exp/{name}" for name in graphs("")), "data/lang_bpe_500/tokens.txt", "exp/encoder.weights"]
    assert select(names) == names


@pytest.mark.parametrize("names", [["encoder-model.onnx", "decoder-model.onnx"], ["onnx/encoder_model.onnx"], []])
def test_other_families_are_left_alone(names):
    assert select(names) == []


@pytest.mark.parametrize(
    ("names", "settings", "message"),
    [
        (X_ASR, {}, "several variants.*160ms.*1920ms"),
        (X_ASR, {"variant": "60ms"}, "no variant '60ms'.*160ms"),
        (["encoder-160ms.onnx", "decoder-160ms.onnx", "joiner-480ms.onnx", "tokens.txt"], {}, "joiner-160ms.onnx"),
        ([*graphs(""), "tokens.txt"], {"variant": "160ms"}, "only one model; leave out variant"),
        (["decoder.onnx", "joiner.onnx", "tokens.txt"], {}, "encoder.onnx"),
        (graphs(""), {}, "tokens.txt is missing"),
        ([*graphs("", ".int8"), "tokens.txt"], {"precision": "float32"}, "only encoder.int8.onnx"),
    ],
)
def test_an_incomplete_or_ambiguous_folder_is_explained(names, settings, message):
    with pytest.raises(StapesError, match=message):
        select(names, **settings)
