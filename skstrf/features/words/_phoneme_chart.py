"""The articulatory features of phonemes, from their places on the IPA chart."""

import re
import unicodedata

FEATURES = (
    *("consonant", "vowel", "voiced", "sonorant"),
    *("plosive", "affricate", "fricative", "nasal", "liquid", "glide"),
    *("labial", "coronal", "dorsal", "glottal"),
    *("high", "mid", "low", "front", "central", "back", "rounded", "diphthong"),
)
ALPHABETS = ("arpabet", "ipa", "sampa")

_MANNERS = {
    "plosive": "pbtdʈɖcɟkgɡqɢʔʡɓɗʄɠʛ",
    "fricative": "ɸβfvθðszʃʒʂʐɕʑçʝxɣχʁħʕhɦɬɮʍɧ",
    "nasal": "mɱnɳɲŋɴ",
    "liquid": "lɫɭʎʟrɹɻɾɽɺʀʙⱱ",
    "glide": "wjɥɰʋ",
}
_VOICELESS = "ptʈckqʔʡɸfθsʃʂɕçxχħhɬʍɧ"
_PLACES = {
    "labial": "pbɓɸβfvmɱʙⱱʋwɥʍ",
    "coronal": "tdʈɖɗθðszʃʒʂʐɕʑɬɮnɳlɫɭrɹɻɾɽɺɧ",
    "dorsal": "cɟkgɡqɢʄɠʛçʝxɣχʁɲŋɴʎʟʀjɰwɥʍɧ",
    "glottal": "ʔʡhɦħʕ",  # with the pharyngeals
}
_HEIGHTS = {"high": "iyɪʏɨʉᵻɯuʊ", "mid": "eøɛœɘɵəɚɜɝɞɤoʌɔ", "low": "æaɶɐɑɒ"}
# On the chart "a" is front and "ʌ" is back, but transcriptions mostly use both for central vowels.
_BACKNESS = {"front": "iyɪʏeøɛœæɶ", "central": "ɨʉᵻɘɵəɚɜɝɞɐaʌ", "back": "ɯuʊɤoɔɑɒ"}
_ROUNDED = "yʏʉuʊøœɵɞoɔɶɒ"

_LIGATURES = str.maketrans({"ʧ": "tʃ", "ʤ": "dʒ", "ʦ": "ts", "ʣ": "dz", "ʨ": "tɕ", "ʥ": "dʑ"})
_TILDE, _RINGS, _CEDILLA = "\u0303", "\u0325\u030a", "\u0327"

#: The CMU dictionary's 39 phonemes, then the further ones of TIMIT.
_ARPABET = {
    "AA": "ɑ", "AE": "æ", "AH": "ʌ", "AO": "ɔ", "AW": "aʊ", "AY": "aɪ", "B": "b", "CH": "tʃ",
    "D": "d", "DH": "ð", "EH": "ɛ", "ER": "ɝ", "EY": "eɪ", "F": "f", "G": "ɡ", "HH": "h",
    "IH": "ɪ", "IY": "i", "JH": "dʒ", "K": "k", "L": "l", "M": "m", "N": "n", "NG": "ŋ",
    "OW": "oʊ", "OY": "ɔɪ", "P": "p", "R": "ɹ", "S": "s", "SH": "ʃ", "T": "t", "TH": "θ",
    "UH": "ʊ", "UW": "u", "V": "v", "W": "w", "Y": "j", "Z": "z", "ZH": "ʒ",
    "AX": "ə", "AX-H": "ə̥", "AXR": "ɚ", "IX": "ɨ", "UX": "ʉ", "DX": "ɾ", "EL": "l", "EM": "m",
    "EN": "n", "ENG": "ŋ", "NX": "n", "HV": "ɦ", "Q": "ʔ", "WH": "ʍ",
    "BCL": "", "DCL": "", "GCL": "", "KCL": "", "PCL": "", "TCL": "",  # silent closures
}  # fmt: skip
# Kaldi and Gentle add a phone's place in its word.
WORD_POSITION = re.compile(r"_[BIES]$")

#: SAMPA and X-SAMPA. Their lower-case letters are IPA's own.
_SAMPA = {
    **dict(zip("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "ɑβçðɛɱɣɥɪɲɬʎɯŋɔʋɒʁʃθʊʌʍχʏʒ", strict=True)),
    **dict(zip("@{}123456789&?", "əæʉɨøɜɾɫɐɤɵœɶʔ", strict=True)),
    "r\\`": "ɻ", "r\\": "ɹ", "h\\": "ɦ", "j\\": "ʝ", "s\\": "ɕ", "z\\": "ʑ", "R\\": "ʀ", "J\\": "ɟ",
    "X\\": "ħ", "?\\": "ʕ", "@\\": "ɘ", "@`": "ɚ", "3`": "ɝ", "t`": "ʈ", "d`": "ɖ", "s`": "ʂ",
    "z`": "ʐ", "n`": "ɳ", "l`": "ɭ", "r`": "ɽ", "~": _TILDE, "_~": _TILDE, "_0": _RINGS[0],
    "_h": "", "_j": "", "_w": "", "_d": "", "_": "", "=": "", '"': "", "%": "",
}  # fmt: skip
_SAMPA_SYMBOL = re.compile("|".join(map(re.escape, sorted(_SAMPA, key=len, reverse=True))))


def arpabet_to_ipa(label: str) -> str | None:
    """Spell an ARPAbet phoneme in IPA, whatever its case and stress; None if it is not one."""
    return _ARPABET.get(re.sub(r"[012]$", "", WORD_POSITION.sub("", label).upper()))


def sampa_to_ipa(label: str) -> str | None:
    """Spell a SAMPA phoneme in IPA; None if it is not one."""
    ipa = _SAMPA_SYMBOL.sub(lambda match: _SAMPA[match[0]], WORD_POSITION.sub("", label))
    is_read = label.isascii() and not re.search(r"[\d`^]", ipa) and ipa_features(ipa)
    return ipa if is_read else None


def phoneme_features(label: str, alphabet: str) -> set[str] | None:
    """Return the features of a phoneme in one of `ALPHABETS`; None if the label is not one."""
    if alphabet == "ipa":
        return ipa_features(label)
    ipa = arpabet_to_ipa(label) if alphabet == "arpabet" else sampa_to_ipa(label)
    return None if ipa is None else ipa_features(ipa) or set()


def _letter_features(letter: str) -> set[str]:
    charts = _MANNERS | _PLACES | _HEIGHTS | _BACKNESS | {"rounded": _ROUNDED}
    found = {name for name, letters in charts.items() if letter in letters}
    if not found:
        return found
    found.add("vowel" if found & _HEIGHTS.keys() else "consonant")
    if letter not in _VOICELESS:
        found.add("voiced")
    if not found & {"plosive", "fricative"}:
        found.add("sonorant")
    return found


def ipa_features(label: str) -> set[str] | None:
    """Return the features of one IPA phoneme; None if the label is not one."""
    spelling = unicodedata.normalize("NFD", WORD_POSITION.sub("", label).translate(_LIGATURES))
    spelling = spelling.replace(f"c{_CEDILLA}", "ç")
    # Stress, length, tone and secondary articulations are modifier letters, marks or digits.
    letters = [
        letter
        for letter in spelling
        if unicodedata.category(letter) not in ("Lm", "Mn", "Sk", "Nd") and letter not in ":'.‿"
    ]
    parts = [_letter_features(letter) for letter in dict.fromkeys(letters)]  # "tt" is a long "t"
    if not parts or not all(parts):
        return None
    found, *rest = parts
    if "vowel" in found and all(part & {"vowel", "glide"} for part in rest):
        found |= {"diphthong"} if rest else set()  # it keeps the place where it starts
    elif len(rest) == 1 and "plosive" in found and "fricative" in rest[0]:
        if "glottal" in rest[0] or ("voiced" in found) != ("voiced" in rest[0]):
            return None
        found = rest[0] - {"fricative"} | {"affricate"}
    elif rest:
        return None
    if _TILDE in spelling:
        found.add("nasal")
    if any(ring in spelling for ring in _RINGS):
        found.discard("voiced")
    return found
