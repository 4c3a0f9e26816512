import json

import pytest

from stapes.bench.manifests import read_manifest
from stapes.errors import ArgumentError, AudioNotFoundError

ROWS = [{"audio": "a.wav", "text": "one, two"}, {"audio": "clips/b.wav", "text": "für drei"}]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
SAVED = {
    "json lines": LINES,
    "windows": "\ufeff" + LINES.replace("\n", "\r\n\r\n").replace("clips/", "clips\\\\"),
    "nemo": LINES.replace('"audio"', '"audio_filepath"'),
    "array": json.dumps(ROWS, indent=2),
    "csv": 'audio,text\na.wav,"one, two"\nclips/b.wav,für drei',
    "spreadsheet": "\ufeffMy set;;\r\n File Name ;Transcript;\r\na.wav;one, two;\r\n;;\r\nclips/b.wav;für drei;",
    "common voice": 'client_id\tpath\tsentence\n1\ta.wav\t"one, two\n2\tclips/b.wav\tfür drei\n',
}


@pytest.fixture
def write(tmp_path):
    (tmp_path / "clips").mkdir()
    for row in ROWS:
        (tmp_path / row["audio"]).touch()

    def manifest(text):
        (tmp_path / "manifest").write_bytes(text.encode())
        return tmp_path / "manifest"

    return manifest


@pytest.mark.parametrize("form", SAVED)
def test_every_form_lists_the_same_clips(write, tmp_path, form):
    clips = read_manifest(write(SAVED[form]))
    assert [(clip.audio, clip.text) for clip in clips] == [(tmp_path / row["audio"], row["text"]) for row in ROWS]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "under `audio`"),
        ("audio,text\n", "lists no recordings"),
        ("audio,text\na.wav,\n", "with any text"),
        ("audio,text\na.wav,one, two\n", "line 2 has more cells"),
        ('audio,text\na.wav,"one\nclips/b.wav,two\n', "not a valid row"),
        (LINES + '{"audio": "c.wav"}', "line 3 has no text"),
        (LINES + '{"audio": "a.wav", "text": "other"}', "line 3 lists a.wav again"),
        (LINES + '{"audio": ', "not valid JSON.*line 3"),
        ('{"audio": "a.wav", "text": "one", "offset": 2.5}', "offset"),
        ('{"audio": "a.wav", "text": "one", "language": "Elvish"}', "line 1: unknown language"),
    ],
)
def test_a_faulty_manifest_is_refused_with_the_cause(write, text, complaint):
    with pytest.raises(ArgumentError, match=complaint):
        read_manifest(write(text))


def test_a_missing_recording_is_reported_before_anything_runs(write):
    with pytest.raises(AudioNotFoundError, match=r"gone\.wav"):
        read_manifest(write(LINES + '{"audio": "gone.wav", "text": ""}'))


def test_recordings_that_were_moved_or_converted_are_matched_by_name(write, tmp_path, caplog):
    moved = tmp_path / "elsewhere/b.mp3"
    clips = read_manifest(write(LINES), [moved, tmp_path / "unlisted.wav"])
    assert [(clip.audio, clip.text) for clip in clips] == [(moved, "für drei")]
    assert "1 of the 2 recordings" in caplog.text


def test_a_name_that_fits_two_rows_is_not_guessed(write, tmp_path):
    manifest = write(LINES + '{"audio": "more/b.wav", "text": "four"}')
    assert read_manifest(manifest, [tmp_path / "more/b.wav"])[0].text == "four"
    with pytest.raises(ArgumentError, match="several files"):
        read_manifest(manifest, [tmp_path / "elsewhere/b.wav"])
