"""Every family's weights are found however its graphs are spelt. In float32 the first load's check is exact."""

import subprocess
import sys

import pytest
from variations import exported_otherwise, optimized, slimmed, varied

import stapes
from stapes.nn import instruction_sets

from support import MINIATURES, clips

CLIP = clips()[0]
VARIATIONS = [exported_otherwise, slimmed, optimized]
pytestmark = pytest.mark.skipif(instruction_sets() == ("portable",), reason="the engine needs AVX2 or NEON")


@pytest.mark.parametrize(
    ("miniature", "vary"),
    [
        ("zipformer-offline", exported_otherwise),
        ("zipformer-offline", slimmed),
        ("zipformer-streaming", optimized),
        *(("canary", vary) for vary in VARIATIONS),
    ],
)
def test_a_recognizer_runs_fused(tmp_path, miniature, vary):
    asr = stapes.load(varied(MINIATURES / miniature, tmp_path / "model", vary), precision="float32", threads=1)
    assert (asr.info.engine.split()[0], asr.info.fallback_reason) == ("fused", None)
    assert asr.transcribe(CLIP.path, language="en").text.lower().rstrip(".") == CLIP.text


@pytest.mark.parametrize("vary", VARIATIONS)
def test_sortformer_runs_fused(tmp_path, vary):
    diarizer = stapes.load_diarizer(varied(MINIATURES / "sortformer", tmp_path / "model", vary), threads=1)
    assert (diarizer.info.engine.split()[0], diarizer.info.fallback_reason) == ("fused", None)
    assert {turn.speaker for turn in diarizer.diarize(CLIP.path)} == {0}


_OPEN = """
import sys, stapes
stapes.load(sys.argv[1]), stapes.load_diarizer(sys.argv[2])
print(*(name for name in sys.modules if name.startswith("onnx")))
"""


def test_a_prepared_model_opens_without_any_onnx_library():
    stapes.load(MINIATURES / "canary"), stapes.load_diarizer(MINIATURES / "sortformer")
    command = [sys.executable, "-c", _OPEN, MINIATURES / "canary", MINIATURES / "sortformer"]
    assert subprocess.check_output(command, text=True).split() == []
