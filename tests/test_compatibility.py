"""Every name that the manual and examples of 0.1.0 show still works. A line leaves here only with an upgrade step."""

import inspect
import subprocess
import sys
from pkgutil import resolve_name

import pytest

import stapes
from stapes.cli import stapes as command_line
from stapes.sources.catalog import CATALOG

LOADING = "model precision variant threads accelerate providers"
DECODING = "sample_rate language translate_to beam_size hotwords word_times diarizer options"
DIARIZING = "sample_rate latency max_speakers options"
PARAMETERS = {  # In the order in which they may be given by position.
    "load": LOADING,
    "load_diarizer": LOADING,
    "Recognizer.transcribe": f"audio {DECODING} progress",
    "Recognizer.stream": f"{DECODING} endpoint_silence",
    "Stream.feed": "chunk",
    "Stream.feed_features": "frames",
    "Diarizer.diarize": f"audio {DIARIZING} progress",
    "Diarizer.probabilities": f"audio {DIARIZING} progress",
    "Diarizer.stream": DIARIZING,
    "Diarizer.using": "latency max_speakers",
    "DiarizerStream.feed": "chunk",
    "AttentionOptions": "repetition_penalty min_token_to_frame_ratio eos_confidence_margin length_penalty max_tokens "
    "punctuation prefix score_filter",
    "TransducerOptions": "blank_penalty max_symbols_per_frame max_segment_seconds",
    "TurnOptions": "onset offset pad_onset pad_offset min_duration_on min_duration_off median_window",
    "Geometry": "chunk right_context fifo update_period cache left_context",
    "Turn": "speaker start end",
    "writers.render": "transcript format limits",
    "writers.CueLimits": "width lines seconds",
    "audio.microphone.Microphone": "device sample_rate",
}
ATTRIBUTES = {
    "Recognizer": "info vocabulary",
    "Stream": "language finish reset",
    "Diarizer": "info",
    "DiarizerStream": "latency_seconds active flush finish reset",
    "ModelInfo": "family languages precision engine fallback_reason streaming word_times",
    "Transcript": "text segments words language duration damage",
    "Segment": "text start end final truncated speaker words tokens",
    "Word": "text start end confidence speaker",
    "Token": "id text start logprob",
    "features": "KALDI",
    "audio.recording": "read_samples",
    "audio.microphone.Microphone": "close",
}
ERRORS = {
    ValueError: "ArgumentError AudioError",
    FileNotFoundError: "AudioNotFoundError ModelNotFoundError",
    RuntimeError: "ModelError StreamFinishedError",
    OSError: "DownloadError StorageError",
    ImportError: "MissingExtraError",
}
MODEL = "-m --model --variant --precision --threads"
SPEECH = f"""{MODEL} -l --language --translate-to --beam-size --hotword --hotwords
    --speakers --diarizer --diarizer-precision --latency --max-speakers"""
OPTIONS = {
    "transcribe": f"{SPEECH} -f --format --output-dir --overwrite --jobs --line-width --max-lines --max-seconds",
    "listen": f"{SPEECH} -f --format --device --sample-rate --endpoint-silence",
    "serve": f"""{SPEECH} --port --host --wyoming --end-turn --endpoint-silence
        --max-megabytes --max-minutes --idle-seconds --max-requests""",
    "diarize": f"{MODEL} -f --format --plot --latency --max-speakers --preset",
    "bench": f"{MODEL} -l --language --beam-size --latency --against --peer-model --references --rounds --json --plot",
    "models": "--clear --remove",
    "prepare": MODEL,
}
MODELS = """whisper-tiny whisper-base whisper-small x-asr-zh-en zipformer-en-streaming zipformer-en-streaming-20m
    zipformer-en zipformer-vi canary-180m-flash cohere-transcribe sortformer-v2 sortformer-v2.1"""


@pytest.mark.parametrize("name", PARAMETERS)
def test_a_call_takes_its_arguments(name):
    parameters, shown = inspect.signature(resolve_name(f"stapes.{name}")).parameters, PARAMETERS[name].split()
    assert set(shown) <= set(parameters)
    by_position = [key for key, each in parameters.items() if each.kind is not each.KEYWORD_ONLY and key != "self"]
    assert by_position[: len(shown)] == shown[: len(by_position)]


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_an_object_has_its_attributes(name):
    assert set(ATTRIBUTES[name].split()) <= set(dir(resolve_name(f"stapes.{name}")))


@pytest.mark.parametrize("built_in", ERRORS)
def test_an_error_is_also_its_built_in(built_in):
    for name in ERRORS[built_in].split():
        assert {built_in, stapes.StapesError} <= set(getattr(stapes.errors, name).__mro__)


@pytest.mark.parametrize("command", OPTIONS)
def test_a_command_has_its_options(command):
    options = {option for parameter in command_line.commands[command].params for option in parameter.opts}
    assert set(OPTIONS[command].split()) <= options


def test_the_catalogue_has_its_models():
    assert set(MODELS.split()) <= set(CATALOG)


def test_the_names_are_there_after_a_bare_import():
    script = """import stapes
stapes.errors.ModelError, stapes.features.KALDI, stapes.SCORE_FILTER_SIGNATURE
stapes.AttentionOptions.preset("euhadra"), stapes.TurnOptions.preset("dihard3")"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
