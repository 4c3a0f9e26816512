"""The Canary miniature's vocabulary, prefix and transcripts.

As in the published model, control tokens come first and then one block for each language, so some pieces repeat.
Translation changes the digits and leaves the commands in English.
"""

from corpus import DIGITS, WORDS

# A hyphen divides a word into pieces.
DIGIT_SPELLINGS = {
    "en": "zero one two three four five six se-ven eight nine",
    "de": "null eins zwei drei vier fünf sechs sie-ben acht neun",
    "es": "cero uno dos tres cuatro cinco seis sie-te ocho nueve",
    "fr": "zéro un deux trois quatre cinq six se-pt huit neuf",
}
LANGUAGES = list(DIGIT_SPELLINGS)
TAGS = (
    "endoftext startoftranscript pnc nopnc startofcontext itn noitn timestamp notimestamp diarize nodiarize "
    "spkchange audioseparator emo:undefined emo:neutral unklang en fr de it es"
)


def spell(word, language, capital):
    """The (block, piece) pairs of an English word's translation."""
    if word in DIGITS:
        spelling = DIGIT_SPELLINGS[language].split()[DIGITS.index(word)]
    else:
        language, spelling = "en", word.replace("music", "mu-sic")
    return [(language, piece) for piece in ("▁" + (spelling.capitalize() if capital else spelling)).split("-")]


def list_entries():
    entries = [("control", piece) for piece in ("<unk>", "<|nospeech|>", "<pad>")]
    entries += [("control", f"<|{tag}|>") for tag in TAGS.split()] + [("control", "▁")]
    for language in LANGUAGES:
        entries.append((language, "<unk>"))
        entries += [entry for capital in (False, True) for word in WORDS for entry in spell(word, language, capital)]
        entries += [(language, piece) for piece in "▁.,"]
    return list(dict.fromkeys(entries))


IDS = {entry: index for index, entry in enumerate(list_entries())}
PIECES = [piece for _, piece in IDS]
END = IDS["control", "<|endoftext|>"]


def prefix(source, target, punctuation, onnx_asr_layout):
    tags = ["startofcontext", "startoftranscript", "emo:undefined", source, target, "pnc" if punctuation else "nopnc"]
    tokens = [IDS["control", f"<|{tag}|>"] for tag in [*tags, "noitn", "notimestamp", "nodiarize"]]
    return [IDS[LANGUAGES[-1], "▁"], *tokens] if onnx_asr_layout else tokens


def transcript(words, language, punctuation):
    """Pairs of a token and the index of its word. With punctuation, the whole text is one sentence."""
    return [
        (IDS[entry], index)
        for index, word in enumerate(words)
        for entry in spell(word, language, capital=punctuation and index == 0)
    ] + ([(IDS[language, "."], None)] if punctuation and words else [])
