import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import stapes
from stapes.errors import ArgumentError, ModelError, ModelNotFoundError
from stapes.models.cohere.files import claims, select_files
from stapes.models.seq2seq.nemo import features_of
from stapes.protocols import LoadSettings
from stapes.search.seq2seq.options import AttentionOptions
from stapes.search.seq2seq.search import Rules
from stapes.sources.folder import Folder

from reference.attention_search import beam_search
from reference.cohere import END, LANGUAGES, PIECES, SUFFIXES, PlainLoop, write_export
from support import RATE, clips, silence

SPEECH = clips()[0].samples


def prompt(language="en", punctuation="pnc"):
    tags = f"startofcontext startoftranscript emo:undefined {language} {language} {punctuation} noitn notimestamp"
    return [PIECES.index(piece) for piece in ["▁", *(f"<|{tag}|>" for tag in tags.split()), "<|nodiarize|>"]]


def plain_search(files, beam_size=1, prompt=prompt(), samples=SPEECH):  # noqa: B008
    loop = PlainLoop(*files, features_of(samples, 128), prompt)
    return beam_search(loop.logits_after, Rules(END, len(prompt), 60, 60), beam_size, AttentionOptions())


def tokens_of(asr, language="en", samples=SPEECH, **arguments):
    (segment,) = asr.transcribe(samples, sample_rate=RATE, language=language, **arguments).segments
    assert len(segment.tokens) > 5
    return tuple(token.id for token in segment.tokens), [token.logprob for token in segment.tokens]


def assert_equals_plain_search(asr, files, tolerance=1e-3):
    for beam_size in (1, 3):
        tokens, logprobs = tokens_of(asr, beam_size=beam_size)
        expected = plain_search(files, beam_size)
        assert tokens == expected.tokens
        assert logprobs == pytest.approx(expected.logprobs, abs=tolerance)


def set_accuracy_level(file):
    model = onnx.load(file, load_external_data=False)
    for node in model.graph.node:
        if node.op_type == "MatMulNBits":
            node.attribute.append(onnx.helper.make_attribute("accuracy_level", 4))
    levelled = file.with_name(f"levelled-{file.name}")
    levelled.write_bytes(model.SerializeToString())
    return levelled


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohere")
    return folder, write_export(folder)


def test_neither_cuts_nor_a_refused_chunk_nor_other_threads_change_the_result(export):
    asr, pcm = stapes.load(export[0]), clips()[0].pcm

    def streamed(size):
        stream = asr.stream(language="en", partial_interval=None)
        with pytest.raises(stapes.StapesError, match="NaN"):
            stream.feed(np.full(160, np.nan, np.float32))
        fed = [segment for start in range(0, len(pcm), size) for segment in stream.feed(pcm[start : start + size])]
        return fed + stream.finish()

    expected = streamed(len(pcm))
    assert len(expected[0].tokens) > 5
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(streamed, [2, 7, 14, 320, 333, 3200, 32_000, 96_000])) == [expected] * 8
    assert [asr.transcribe(SPEECH[:n], sample_rate=RATE, language="en").text for n in (0, 1, 160, 800)] == [""] * 4


@pytest.mark.parametrize(("nested", "external"), [(True, True), (False, True), (True, False)])
@pytest.mark.parametrize("variant", SUFFIXES)
def test_every_variant_and_layout_equals_the_plain_loop(tmp_path, variant, nested, external):
    files = write_export(tmp_path, variant, nested=nested, external=external)
    tolerance = 1e-3 if variant == "fp32" else 0.1
    assert_equals_plain_search(stapes.load(tmp_path, threads=1, accelerate=False), files, tolerance)
    asr = stapes.load(tmp_path, threads=1)
    assert (asr.info.family, asr.info.engine, asr.info.fallback_reason) == ("cohere", "onnxruntime", None)
    assert_equals_plain_search(asr, list(map(set_accuracy_level, files)), tolerance)


@pytest.mark.parametrize("build", ["branch", "plain", "forgets"])
def test_other_builds_of_the_interface(tmp_path, build):
    files = write_export(tmp_path, build=build)
    assert_equals_plain_search(stapes.load(tmp_path, threads=1), files)


def test_block_quantised_weights_are_multiplied_as_integers_and_not_copied(tmp_path, empty_cache):
    files = write_export(tmp_path, "q4")
    _, logprobs = tokens_of(stapes.load(tmp_path, threads=1))
    levelled, published = (plain_search(graphs).logprobs for graphs in (list(map(set_accuracy_level, files)), files))
    assert logprobs == pytest.approx(levelled, abs=1e-4)
    assert logprobs != pytest.approx(published, abs=1e-4)
    assert not empty_cache.exists()


_PEAK_GROWTH = """
import sys, stapes, stapes.models.cohere.loading, stapes.models.cohere.sessions
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
before = peak()
stapes.load(sys.argv[1], threads=1)
print(peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_loading_holds_the_weights_once(tmp_path):
    write_export(tmp_path, "quantized", encoder_layers=80, hidden=16384)  # Far above the fixed overhead.
    size = sum(file.stat().st_size for file in tmp_path.rglob("*_data*"))
    assert int(subprocess.check_output([sys.executable, "-c", _PEAK_GROWTH, tmp_path])) < 1.6 * size


def test_the_prompt_names_each_language_and_the_punctuation(export):
    folder, files = export
    asr = stapes.load(folder, threads=1)
    assert list(asr.info.languages) == LANGUAGES
    for language, punctuation in [*((language, "pnc") for language in LANGUAGES), ("ja", "nopnc")]:
        _, logprobs = tokens_of(asr, language, options=AttentionOptions(punctuation=punctuation == "pnc"))
        assert logprobs == pytest.approx(plain_search(files, 1, prompt(language, punctuation)).logprobs, abs=1e-3)


def test_long_audio_is_cut_into_pieces_of_at_most_35_s(export):
    samples = np.resize(np.concatenate([clip.samples for clip in clips()]), 90 * RATE)
    segments = stapes.load(export[0], threads=1).transcribe(samples, sample_rate=RATE, language="en").segments
    assert max(segment.end - segment.start for segment in segments) <= 35
    assert sum(segment.end - segment.start for segment in segments) == pytest.approx(90)


def test_silence_and_faint_noise_give_no_text(export):
    asr = stapes.load(export[0], threads=1)
    for samples in (silence(0), silence(0.05), silence(5), np.random.default_rng(0).normal(0, 1e-3, 5 * RATE)):
        assert asr.transcribe(samples, sample_rate=RATE, language="zh").text == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"language": None}, "cannot detect"),
        ({"language": "sv"}, "sv"),
        ({"translate_to": "de"}, "does not translate"),
        ({"options": AttentionOptions(prefix="onnx-asr")}, "prefix"),
    ],
)
def test_what_it_cannot_do_raises(export, arguments, message):
    with pytest.raises(ArgumentError, match=message):
        stapes.load(export[0], threads=1).stream(**{"language": "en", **arguments})


@pytest.mark.parametrize("variant", ["fp32", "q4"])
@pytest.mark.parametrize("part", [0, 1])
@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_bytes(file.read_bytes()[:999])])
def test_missing_or_cut_weights_are_named(tmp_path, variant, part, damage):
    graph = write_export(tmp_path, variant)[part]
    damage(graph.with_name(f"{graph.name}_data"))
    with pytest.raises(ModelError, match=graph.name):
        stapes.load(tmp_path, threads=1)


class TestChoosingFiles:
    def names(self, *suffixes):
        stems = [
            f"onnx/{stem}{suffix}.onnx" for suffix in suffixes for stem in ("encoder_model", "decoder_model_merged")
        ]
        return ["config.json", "tokenizer.json", *(stem + data for stem in stems for data in ("", "_data", "_data_1"))]

    @pytest.mark.parametrize(
        ("settings", "suffix"),
        [
            ({}, "_quantized"),
            ({"precision": "float32"}, ""),
            ({"variant": "q4"}, "_q4"),
            ({"variant": "fp16"}, "_fp16"),
        ],
    )
    def test_one_variant_is_taken_with_its_weights(self, settings, suffix):
        chosen = select_files(self.names(*SUFFIXES.values()), LoadSettings(**settings))
        assert set(chosen) == set(self.names(suffix)) - {"config.json"}

    @pytest.mark.parametrize("settings", [{"variant": "q8"}, {"precision": "int8"}, {"variant": "fp32"}])
    def test_a_variant_that_is_not_there_raises(self, settings):
        with pytest.raises(ArgumentError, match="'q4' "):
            select_files(self.names("_q4"), LoadSettings(**settings))

    def test_variants_are_not_mixed(self):
        with pytest.raises(ModelNotFoundError, match="decoder_model_merged_quantized"):
            select_files(
                ["encoder_model_quantized.onnx", "decoder_model_merged.onnx", "tokenizer.json"], LoadSettings()
            )

    def test_optimums_whisper_is_not_claimed(self, tmp_path):
        (tmp_path / "config.json").write_text('{"model_type": "whisper"}')
        assert not claims(Folder(tmp_path, tuple(self.names(""))))


@pytest.mark.standins
def test_the_stand_in_equals_the_plain_loop(standins):
    folder = standins / "cohere"
    loop = PlainLoop(
        folder / "onnx/encoder_model.onnx",
        folder / "onnx/decoder_model_merged.onnx",
        features_of(SPEECH, 128),
        [13764, 7, 4, 16, 62, 62, 5, 9, 11, 13],
    )
    asr = stapes.load(folder, precision="float32", threads=1)
    assert asr.info.fallback_reason is None
    assert tokens_of(asr)[0] == beam_search(loop.logits_after, Rules(3, 10, 60, 60), 1, AttentionOptions()).tokens
