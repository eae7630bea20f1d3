"""Two words and their phones, as an aligner writes them."""

WORDS = [(0, 0.2, ""), (0.2, 0.5, "red"), (0.5, 0.6, "sp"), (0.6, 0.9, "eye")]
PHONES = [(0.2, 0.3, "R"), (0.3, 0.4, "EH1"), (0.4, 0.5, "D"), (0.5, 0.6, "sil"), (0.6, 0.9, "AY1")]
ALIGNER_CSV = """\
Begin,End,Label,Type,Speaker
0.2,0.5,red,words,one
0.6,0.9,eye,words,one
0.2,0.3,R,phones,one
0.3,0.4,EH1,phones,one
0.4,0.5,D,phones,one
0.6,0.9,AY1,phones,one
"""


def write_textgrid(path, **tiers):
    """Write interval tiers in Praat's short form."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, 1, "<exists>"]
    lines.append(len(tiers))
    for name, intervals in tiers.items():
        lines += ['"IntervalTier"', f'"{name}"', 0, 1, len(intervals)]
        for start, stop, label in intervals:
            lines += [start, stop, f'"{label}"']
    path.write_text("\n".join(map(str, lines)) + "\n", encoding="utf-8")
    return path
