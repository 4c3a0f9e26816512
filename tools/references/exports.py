"""Export a tiny model of each family into tests/data/exports, and store what each hears.

    PYTHONPATH=tests python tools/references/exports.py

Run it when the format's number is raised. The folders of a format that has been released must never change.
"""

import json
import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

from safetensors.numpy import load_file, save_file
from stored_exports import EXPORTS, heard

from stapes.exporting import export
from stapes.models.sortformer import prepare as sortformer
from stapes.models.transformer import prepare as transformer
from stapes.models.whisper import loading as whisper
from stapes.protocols import LoadSettings
from stapes.sources.manifest import checksum
from stapes.sources.store import FORMAT

from reference.whisper import write_whisper
from support import MINIATURES

FOLDER = EXPORTS / f"format-{FORMAT}"
WEIGHTS = "model.safetensors"
SORTFORMER_FRAMES = 800  # Enough for every preset. The positions of 5,000 would make the file 3 MB.
PRECISIONS = {
    "canary": "int8",
    "cohere-checkpoint": "float32",
    "parakeet-ctc": "float32",
    "parakeet-tdt": "int8",
    "sortformer": "int8",
    "zipformer-offline": "int8",
    "zipformer-streaming": "int8",
}


def export_whisper(output):
    """Laid out as the published ones are, with a 4-bit shortlist of tokens and pooled padding."""
    with tempfile.TemporaryDirectory() as temporary:
        source = Path(temporary, "whisper")
        write_whisper(source)
        tensors = load_file(source / WEIGHTS)
        for name in tensors:  # Otherwise the biases drown all else, and it writes one letter over and over.
            tensors[name] += name.endswith("layer_norm.weight")
        tensors["decoder.embed_positions.weight"] *= 10
        save_file(tensors, source / WEIGHTS)
        measured = {checksum(source / WEIGHTS): 64}
        with patch.object(transformer, "_SHORTLIST_FROM", 0), patch.dict(whisper._POOLED_FRAMES, measured):
            export(source, output, LoadSettings())


def main():
    shutil.rmtree(FOLDER, ignore_errors=True)
    export_whisper(FOLDER / "whisper")
    with patch.object(sortformer, "MOST_FRAMES", SORTFORMER_FRAMES):
        for name, precision in PRECISIONS.items():
            export(MINIATURES / name, FOLDER / name, LoadSettings(precision))
    expected = {folder.name: heard(folder) for folder in sorted(FOLDER.iterdir())}
    (FOLDER / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    main()
