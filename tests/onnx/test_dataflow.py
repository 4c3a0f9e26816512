"""Every family's weights are found however its graphs are spelt. In float32 the first load's check is exact."""

import pytest
from variations import exported_otherwise, optimized, slimmed, varied

import stapes
from stapes.nn import instruction_sets

from support import MINIATURES, clips

CLIP = clips()[0]
pytestmark = pytest.mark.skipif(instruction_sets() == ("portable",), reason="the engine needs AVX2 or NEON")


@pytest.mark.parametrize(
    ("miniature", "vary"),
    [
        ("zipformer-offline", exported_otherwise),
        ("zipformer-offline", slimmed),
        ("zipformer-streaming", optimized),
    ],
)
def test_a_recognizer_runs_fused(tmp_path, miniature, vary):
    asr = stapes.load(varied(MINIATURES / miniature, tmp_path / "model", vary), precision="float32", threads=1)
    assert (asr.info.engine.split()[0], asr.info.fallback_reason) == ("fused", None)
    assert asr.transcribe(CLIP.path, language="en").text.lower().rstrip(".") == CLIP.text
