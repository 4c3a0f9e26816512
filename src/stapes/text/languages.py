"""The ways in which people name a language."""

import re

from stapes.errors import ArgumentError

_TABLE = """
af afrikaans; am amharic; ar arabic; as assamese; az azerbaijani; ba bashkir; be belarusian; bg bulgarian;
bn bengali, bangla; bo tibetan; br breton; bs bosnian; ca catalan, valencian; cs czech; cy welsh; da danish;
de german, deutsch; el greek; en english; es spanish, castilian, español; et estonian; eu basque; fa persian, farsi;
fi finnish; fo faroese; fr french, français; gl galician; gu gujarati; ha hausa; haw hawaiian; he hebrew, iw; hi hindi;
hr croatian; ht haitian creole, haitian; hu hungarian; hy armenian; id indonesian; is icelandic; it italian;
ja japanese; jw javanese, jv; ka georgian; kk kazakh; km khmer; kn kannada; ko korean; la latin; lb luxembourgish;
ln lingala; lo lao; lt lithuanian; lv latvian; mg malagasy; mi maori; mk macedonian; ml malayalam; mn mongolian;
mr marathi; ms malay; mt maltese; my myanmar, burmese; ne nepali; nl dutch, flemish; nn nynorsk; no norwegian, nb;
oc occitan; pa punjabi, panjabi; pl polish; ps pashto; pt portuguese; ro romanian, moldovan; ru russian; sa sanskrit;
sd sindhi; si sinhala, sinhalese; sk slovak; sl slovenian, slovene; sn shona; so somali; sq albanian; sr serbian;
su sundanese; sv swedish; sw swahili; ta tamil; te telugu; tg tajik; th thai; tk turkmen; tl tagalog, filipino, fil;
tr turkish; tt tatar; uk ukrainian; ur urdu; uz uzbek; vi vietnamese; yi yiddish; yo yoruba; yue cantonese;
zh chinese, mandarin, cmn
"""
_ROWS = [row.strip().partition(" ") for row in _TABLE.split(";")]
_NAMES = {code: names.split(", ") for code, _, names in _ROWS}
_CODES = {name: code for code, names in _NAMES.items() for name in names}
LANGUAGES = tuple(_NAMES)
_TAG = re.compile(r"([a-z]{2,3})(?:[-_][a-z0-9]+)*")


def language_code(language: str) -> str:
    """Turn "German", "de" or "de-AT" into "de". Whether a model knows the language is for the model to say."""
    name = language.strip().lower() if isinstance(language, str) else ""
    if tag := _TAG.fullmatch(name):
        return _CODES.get(tag[1], tag[1])
    if name not in _CODES:
        raise ArgumentError(f"unknown language {language!r}; give a code such as 'de' or a name such as 'German'")
    return _CODES[name]


def language_name(code: str) -> str:
    """The English name in lower case, or the code itself if there is none."""
    return _NAMES.get(code, [code])[0]


def chinese_script(language: str) -> str | None:
    """The script that a tag such as "zh-TW" or "zh-Hans" asks for: "Hans", "Hant", "Hant-HK" or none."""
    if language_code(language) not in ("zh", "yue"):
        return None
    subtags = set(re.split("[-_]", language.strip().lower())[1:])
    if "hans" in subtags or ("hant" not in subtags and subtags & {"cn", "sg"}):
        return "Hans"
    if subtags & {"hk", "mo"}:
        return "Hant-HK"
    return "Hant" if subtags & {"hant", "tw"} else None
