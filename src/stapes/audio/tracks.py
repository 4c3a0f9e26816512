"""Choosing among a file's audio tracks."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from stapes.arguments import check_count
from stapes.errors import ArgumentError, AudioError
from stapes.text.languages import language_code

_MOST_TRACKS = 1_000
# Files tag a track with one of ISO 639-2's codes, of which some languages have two.
_TABLE = """
af afr; am amh; ar ara; as asm; az aze; ba bak; be bel; bg bul; bn ben; bo bod tib; br bre; bs bos; ca cat; cs ces cze;
cy cym wel; da dan; de deu ger; el ell gre; en eng; es spa; et est; eu eus baq; fa fas per; fi fin; fo fao; fr fra fre;
gl glg; gu guj; ha hau; he heb; hi hin; hr hrv; ht hat; hu hun; hy hye arm; id ind; is isl ice; it ita; ja jpn; jw jav;
ka kat geo; kk kaz; km khm; kn kan; ko kor; la lat; lb ltz; ln lin; lo lao; lt lit; lv lav; mg mlg; mi mri mao;
mk mkd mac; ml mal; mn mon; mr mar; ms msa may; mt mlt; my mya bur; ne nep; nl nld dut; nn nno; no nor nob; oc oci;
pa pan; pl pol; ps pus; pt por; ro ron rum; ru rus; sa san; sd snd; si sin; sk slk slo; sl slv; sn sna; so som;
sq sqi alb; sr srp; su sun; sv swe; sw swa; ta tam; te tel; tg tgk; th tha; tk tuk; tl tgl; tr tur; tt tat; uk ukr;
ur urd; uz uzb; vi vie; yi yid; yo yor; zh zho chi
"""
_CODES = {tag: code for code, *tags in map(str.split, _TABLE.split(";")) for tag in tags}


@dataclass(frozen=True, slots=True)
class Track:
    number: int
    """Counts the audio tracks alone, from 0."""
    language: str | None
    is_default: bool
    can_be_decoded: bool

    def __str__(self) -> str:
        return f"{self.number} ({self.language})" if self.language else str(self.number)


def check_track(track: object) -> int | str | None:
    """A track's number, or the code of its language."""
    if isinstance(track, str):
        return _code(track)
    return None if track is None else check_count("track", track, 0, _MOST_TRACKS)


def choose_track(tracks: Sequence[Track], wanted: int | str | None) -> Track:
    """As players do: of the tracks that fit, the first that is marked as the default, or else the first."""
    playable = [track for track in tracks if track.can_be_decoded]
    if not playable:
        raise AudioError("it has no audio track that can be decoded")
    fitting = [track for track in playable if wanted is None or _is_wanted(track, wanted)]
    if not fitting:
        raise AudioError(f"it has no audio track {wanted!r} that can be decoded, only {', '.join(map(str, playable))}")
    return max(fitting, key=lambda track: track.is_default)


def _is_wanted(track: Track, wanted: int | str) -> bool:
    with suppress(ArgumentError):  # A tag may be missing, or any text.
        return wanted == track.number or wanted == _code(track.language or "")
    return False


def _code(language: str) -> str:
    code = language_code(language)
    return _CODES.get(code, code)
