"""Files that list recordings and what is said in them: JSON, JSON Lines, CSV or TSV."""

import csv
import io
import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Literal, TypeAlias

from stapes.bench.clips import Clip
from stapes.errors import ArgumentError, AudioNotFoundError
from stapes.text.files import read_text
from stapes.text.languages import language_code

# As NeMo, Common Voice, Hugging Face and people name them, best first.
_AUDIO_NAMES = ("audio", "audio_filepath", "audio_path", "path", "file", "file_name", "filename", "wav")
_TEXT_NAMES = ("text", "sentence", "transcript", "transcription", "reference")
_LANGUAGE_NAMES = ("language", "lang", "locale")
_NEXT_VALUE = re.compile(r"\S")
_log = logging.getLogger("stapes")

Row: TypeAlias = tuple[str, object]
"""Where a record stands in its file, and the record."""


def read_manifest(path: Path, recordings: Sequence[Path] = ()) -> list[Clip]:
    """The clips that a manifest lists, whose paths start from its folder; or those of `recordings` that it lists."""
    text = read_text(path, ArgumentError)
    rows = _json_rows(text) if re.match(r"\s*(\{|\[\s*[{\]])", text) else _table_rows(text)
    listed: dict[Path, Clip] = {}
    try:
        for place, record in rows:
            file, clip = _clip_of(record, place, path.parent)
            if listed.setdefault(file, clip) != clip:
                raise ArgumentError(f"{place} lists {file.name} again with another text; keep one")
    except (ArgumentError, csv.Error) as error:
        raise ArgumentError(f"{path}: {error}") from error
    if not any(clip.text and clip.text.strip() for clip in listed.values()):
        raise ArgumentError(f"{path} lists no recordings with any text")
    if recordings:
        return _matched(listed, recordings, path)
    for file in listed:
        if not file.is_file():
            raise AudioNotFoundError(f"{path} lists {file}, which does not exist; if it is elsewhere, give its folder")
    return list(listed.values())


def _json_rows(text: str) -> Iterator[Row]:
    """Any run of objects and arrays of objects, however they are spread over lines."""
    decoder, end, line = json.JSONDecoder(), 0, 1
    counted = 0
    while found := _NEXT_VALUE.search(text, end):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, found.start())
        except (ValueError, RecursionError) as error:
            raise ArgumentError(f"this is not valid JSON ({error})") from error
        if isinstance(value, list):
            yield from ((f"entry {number}", record) for number, record in enumerate(value, 1))
        else:
            yield f"line {line}", value


def _table_rows(text: str) -> Iterator[Row]:
    """The rows below the first line that names both an audio column and a text column."""
    lines = text.split("\n")
    for number, line in enumerate(lines):
        for delimiter in "\t,;|":
            header = [_key(cell) for cell in line.split(delimiter)]
            if set(header) & set(_AUDIO_NAMES) and set(header) & set(_TEXT_NAMES):
                yield from _rows_below(header, "\n".join(lines[number + 1 :]), delimiter, number + 1)
                return
    raise ArgumentError("give JSON Lines or a table, with the file names under `audio` and what is said under `text`")


def _rows_below(header: list[str], body: str, delimiter: str, lines_above: int) -> Iterator[Row]:
    # Corpora write tabs and leave quotation marks as they are spoken, so that an open one would swallow later rows.
    quoting: Literal[0, 3] = csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    n_named = max(index for index, name in enumerate(header, 1) if name)
    try:
        for cells in reader:
            place = f"line {lines_above + reader.line_num}"
            if any(cell.strip() for cell in cells[n_named:]):
                raise ArgumentError(f"{place} has more cells than the header; quote any text that holds {delimiter!r}")
            record = dict(zip(header, (cell.strip().strip('"') for cell in cells), strict=False))
            if any(record.values()):
                yield place, record
    except csv.Error as error:
        raise ArgumentError(f"line {lines_above + reader.line_num} is not a valid row ({error})") from error


def _key(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().strip('"').strip().lower())


def _clip_of(record: object, place: str, folder: Path) -> tuple[Path, Clip]:
    if not isinstance(record, Mapping):
        raise ArgumentError(f"{place} is not an object with `audio` and `text`")
    fields = {_key(name): value for name, value in record.items() if value is not None}
    audio, text, language = (
        next((fields[name] for name in names if name in fields), None)
        for names in (_AUDIO_NAMES, _TEXT_NAMES, _LANGUAGE_NAMES)
    )
    if not isinstance(audio, str) or not audio.strip():
        raise ArgumentError(f"{place} has no file name under `audio`")
    if not isinstance(text, str):
        raise ArgumentError(f"{place} has no text under `text`")
    if fields.get("offset") not in (None, "", "0", "0.0", 0):
        raise ArgumentError(f"{place} has an offset, but only whole files are scored; cut it out as a file")
    try:
        code = language_code(str(language)) if language else None
    except ArgumentError as error:
        raise ArgumentError(f"{place}: {error}") from error
    file = folder / audio.strip().replace("\\", "/")
    return file, Clip(file, text, code)


def _matched(listed: Mapping[Path, Clip], recordings: Sequence[Path], manifest: Path) -> list[Clip]:
    """By path, or else by name, with or without its suffix: recordings get moved and converted."""
    by_path = {file.resolve(): clip for file, clip in listed.items()}
    by_name: defaultdict[str, list[Clip]] = defaultdict(list)
    for file, clip in listed.items():
        for name in {file.name, file.stem}:
            by_name[name].append(clip)
    clips = []
    for file in recordings:
        exact = by_path.get(file.resolve())
        matches = [exact] if exact else by_name.get(file.name) or by_name.get(file.stem, [])
        if len(matches) > 1:
            raise ArgumentError(f"{manifest} lists several files named like {file}; give their paths from its folder")
        clips += [replace(match, audio=file) for match in matches]
    if not clips:
        raise ArgumentError(f"{manifest} lists none of these recordings, such as {PurePath(recordings[0]).name}")
    if len(clips) < len(recordings):
        _log.warning(
            "%d of the %d recordings are not in %s and are left out",
            len(recordings) - len(clips),
            len(recordings),
            manifest,
        )
    return clips
