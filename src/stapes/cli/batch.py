"""The files of a batch: which recordings it has, and where each one's result goes."""

import os
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import BinaryIO

from stapes.writers.display import printable

_STANDARD_INPUT = Path("-")

_MEDIA_SUFFIXES = """
.3g2 .3ga .3gp .aac .ac3 .aif .aifc .aiff .amr .ape .asf .au .avi .awb .caf .dss .dts .eac3 .flac .flv .gsm .m2ts .m4a
.m4b .m4v .mka .mkv .mov .mp2 .mp3 .mp4 .mpeg .mpg .mpga .mts .mxf .oga .ogg .ogv .opus .qta .ra .rm .sph .spx .ts .vob
.w64 .wav .wave .weba .webm .wma .wmv .wv
"""


@dataclass(frozen=True, slots=True)
class Job:
    path: Path
    size: int
    stem: PurePath
    """Where the result goes within an output folder, less its suffix. No two jobs have the same."""

    @property
    def audio(self) -> Path | BinaryIO:
        return sys.stdin.buffer if self.path == _STANDARD_INPUT else self.path

    @property
    def name(self) -> str:
        return "<stdin>" if self.path == _STANDARD_INPUT else str(self.path)

    @property
    def is_file(self) -> bool:
        """Whether it can be read more than once."""
        return self.path != _STANDARD_INPUT and self.path.is_file()

    @property
    def heading(self) -> str:
        """What stands above its result among those of other recordings."""
        return f"==> {printable(str(self.path))} <==\n"


def plan(inputs: Sequence[Path]) -> tuple[list[Job], list[str]]:
    """Return the recordings among these files and folders, each once, and what is wrong with any other input."""
    found: dict[Path, tuple[Path, PurePath, int]] = {}
    complaints: list[str] = []
    for given in inputs:
        for path, relative in _recordings(given, complaints):
            try:
                size = 1 if path == _STANDARD_INPUT else max(path.stat().st_size, 1)
            except OSError as error:
                remedy = "; download it first" if path.parts[0] in ("http:", "https:") else ""
                complaints.append(f"cannot read {path}: {error.strerror}{remedy}")
            else:
                found.setdefault(path.parent.resolve() / path.name, (path, relative, size))
    stems = _distinct_stems(list(found), [relative for _, relative, _ in found.values()])
    return [Job(path, size, stem) for (path, _, size), stem in zip(found.values(), stems, strict=True)], complaints


def _recordings(given: Path, complaints: list[str]) -> Iterator[tuple[Path, PurePath]]:
    if given == _STANDARD_INPUT:
        yield given, PurePath("stdin")
    elif given.is_dir():
        suffixes = set(_MEDIA_SUFFIXES.split())
        paths = []
        for parent, children, files in os.walk(given, onerror=lambda error: complaints.append(f"cannot read: {error}")):
            children[:] = [child for child in children if child[0] != "."]
            paths += [Path(parent, file) for file in files if file[0] != "." and Path(file).suffix.lower() in suffixes]
        if not paths:
            complaints.append(f"{given} holds no audio or video files")
        yield from ((path, path.relative_to(given)) for path in sorted(paths))
    else:
        yield given, PurePath(given.name)


def _distinct_stems(paths: Sequence[Path], relatives: Sequence[PurePath]) -> list[PurePath]:
    """Results are named after their recordings. Those that would clash keep their suffix, or else their folders."""
    if not paths:
        return []
    root = os.path.commonpath([path.parent for path in paths])
    stems = [relative.with_suffix("") for relative in relatives]
    whole_paths = [path.relative_to(root) for path in paths]
    while clashing := _clashing(stems):
        for index in clashing:
            longer = [relatives[index], whole_paths[index], PurePath(f"{whole_paths[index]}.{index + 1}")]
            numbered_again = PurePath(f"{stems[index]}.{index + 1}")
            stems[index] = next((stem for stem in longer if len(str(stem)) > len(str(stems[index]))), numbered_again)
    return stems


def folded(name: PurePath | str) -> str:
    """Memory cards and Macs take names that differ only in case, or in how accents are encoded, for the same."""
    return unicodedata.normalize("NFC", str(name)).casefold()


def _clashing(stems: Sequence[PurePath]) -> list[int]:
    keys = list(map(folded, stems))
    counts = Counter(keys)
    return [index for index, key in enumerate(keys) if counts[key] > 1]
