"""Opening published graphs, above all those with weights in other files, as the hub's cache stores them."""

import os
import shutil
import subprocess
import sys

import onnx
import pytest

import stapes
from stapes.errors import ModelError
from stapes.sources.cache import entries

from reference.cohere import write_export
from support import MINIATURES, clips

CLIP = clips()[0]


def as_the_hub_stores_it(snapshot):
    """Every file becomes a link into a store, in which no two share a folder."""
    for number, file in enumerate(sorted(file for file in snapshot.rglob("*") if file.is_file())):
        blob = snapshot.parent / "blobs" / f"{number:02}" / "content"
        blob.parent.mkdir(parents=True)
        file.symlink_to(file.rename(blob))
    return snapshot


def with_external_weights(miniature, graph, snapshot):
    shutil.copytree(MINIATURES / miniature, snapshot, ignore=shutil.ignore_patterns("*.int8.onnx"))
    onnx.save(onnx.load(snapshot / graph), snapshot / graph, save_as_external_data=True, location=f"{graph}.data")
    return as_the_hub_stores_it(snapshot)


@pytest.mark.parametrize("accelerate", [True, False])
@pytest.mark.parametrize("variant", ["fp32", "quantized"])
def test_cohere(tmp_path, variant, accelerate):
    for name in ("plain", "snapshot"):
        write_export(tmp_path / name, variant)
    plain, linked = (
        stapes.load(folder, threads=1, accelerate=accelerate)
        for folder in (tmp_path / "plain", as_the_hub_stores_it(tmp_path / "snapshot"))
    )
    assert linked.info == plain.info
    assert linked.transcribe(CLIP.path, language="en") == plain.transcribe(CLIP.path, language="en")


@pytest.mark.parametrize(
    ("miniature", "graph"), [("canary", "encoder-model.onnx"), ("zipformer-streaming", "encoder.onnx")]
)
def test_other_recognizers(tmp_path, miniature, graph):
    asr = stapes.load(with_external_weights(miniature, graph, tmp_path / "snapshot"), threads=1)
    assert tmp_path / "snapshot" / graph in [entry.sources[0] for entry in entries() if entry.sources]
    assert asr.info == stapes.load(MINIATURES / miniature, threads=1).info
    assert asr.transcribe(CLIP.path, language="en").text.lower().rstrip(".") == CLIP.text


def test_sortformer(tmp_path):
    diarizer = stapes.load_diarizer(with_external_weights("sortformer", "sortformer.onnx", tmp_path / "snapshot"))
    assert diarizer.info.fallback_reason is None
    assert {turn.speaker for turn in diarizer.diarize(CLIP.path)} == {0}


def test_weights_outside_the_models_folder_are_refused(tmp_path):
    encoder, _ = write_export(tmp_path / "snapshot", nested=False)
    shutil.copy(f"{encoder}_data", tmp_path / "elsewhere")
    model = onnx.load(encoder, load_external_data=False)
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            entry.value = "../elsewhere" if entry.key == "location" else entry.value
    encoder.write_bytes(model.SerializeToString())
    with pytest.raises(ModelError, match=f"{encoder.name} keeps weights outside its folder"):
        stapes.load(as_the_hub_stores_it(tmp_path / "snapshot"), accelerate=False)


_GROWTH = """
import sys, pathlib, numpy
from stapes.protocols import LoadSettings
from stapes.models.zipformer.sessions import SessionEncoder
encode = SessionEncoder(pathlib.Path(sys.argv[1]), LoadSettings()).open()
kilobytes = []
for length in (400, 400, *range(20, 140)):
    encode(numpy.zeros((length, 80), "f"))
    kilobytes.append(int(open("/proc/self/status").read().split("VmRSS:")[1].split()[0]))
print(kilobytes[-1] - kilobytes[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer holds on to freed memory")
def test_memory_does_not_grow_with_each_new_length():
    encoder = MINIATURES / "zipformer-offline/encoder.onnx"
    assert int(subprocess.check_output([sys.executable, "-c", _GROWTH, encoder])) < 2000
