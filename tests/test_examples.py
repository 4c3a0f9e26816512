import shutil
import subprocess
import sys

from support import ROOT, STREAMING_MODEL, clips, plain

CLIPS = clips()[1:3]


def run(example, *arguments):
    command = [sys.executable, ROOT / "examples" / example, STREAMING_MODEL, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_dask_subtitles_a_folder_and_names_a_bad_file(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/notes.txt").write_text("not audio")
    for clip in CLIPS:
        shutil.copy(clip.path, tmp_path / "in")
    result = run("dask_folder.py", tmp_path / "in", tmp_path / "out")
    assert result.returncode == 1
    assert "notes.txt" in result.stderr
    for clip in CLIPS:
        assert plain((tmp_path / f"out/{clip.path.name}.srt").read_text().split("\n", 2)[2]) == clip.text


def test_asyncio_keeps_its_sources_apart():
    lines = run("asyncio_streams.py", *(clip.path for clip in CLIPS)).stdout.splitlines()
    heard = {path: plain(text) for path, _, text in (line.rpartition(": ") for line in lines)}
    assert heard == {str(clip.path): clip.text for clip in CLIPS}
