import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from praatio import textgrid
from scipy.io import wavfile

from skstrf.io import read_audio, read_textgrid

TONE = 0.01 * np.sin(np.arange(8000) / 3)


@pytest.mark.parametrize(
    ("suffix", "subtype", "step"),
    [
        ("wav", "PCM_U8", 2**-7),
        ("wav", "PCM_16", 2**-15),
        ("wav", "PCM_24", 2**-23),
        ("wav", "FLOAT", 1e-8),
        ("flac", "PCM_24", 2**-23),
    ],
)
def test_every_bit_depth_gives_the_true_scale(tmp_path, suffix, subtype, step):
    soundfile.write(path := tmp_path / f"tone.{suffix}", np.c_[TONE, -TONE], 8000, subtype)
    waveform, sfreq = read_audio(path)
    assert sfreq == 8000
    assert_allclose(waveform, np.c_[TONE, -TONE], atol=step)


@pytest.mark.parametrize("suffix", ["wav", "flac", "aiff"])
@pytest.mark.parametrize("share", [0, 0.5, 0.98])
def test_a_truncated_sound_is_named(tmp_path, suffix, share):
    soundfile.write(path := tmp_path / f"cut.{suffix}", np.tile(TONE, 5), 8000)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=rf"cut\.{suffix} is truncated.*Copy the file again"):
        read_audio(path)


def test_real_sounds(test_data):
    for path in (test_data / "formats").glob("*/*.wav"):
        sfreq, samples = wavfile.read(path)
        assert read_audio(path)[1] == sfreq
        assert_allclose(read_audio(path)[0], samples / 2**15)
    waveform, sfreq = read_audio(test_data / "formats/textgrid_mfa/mfa_michael.flac")
    words = read_textgrid(test_data / "formats/textgrid_mfa/mfa_michael.TextGrid", "words")
    assert words.label.tolist() == ["montreal", "forced", "aligner"]
    assert len(waveform) / sfreq == pytest.approx(words.duration.sum(), abs=0.01)
    with pytest.raises(FileNotFoundError, match=r"no sound file .*absent\.wav"):
        read_audio(test_data / "absent.wav")


@pytest.mark.parametrize(
    ("name", "tier", "count", "first"),
    [
        ("cnd_textgrid_naplib/test1", "words", 4, (0.07, 0.64, "STOMACH")),
        ("cnd_textgrid_naplib/test1", "phones", 18, (0.07, 0.12, "S")),
        ("textgrid_mfa/mfa_michael", "phones", 18, (0, 0.11, "m")),
        ("textgrid_praatio/bobby_phones", None, 13, (0.0647, 0.0197, "B")),
        ("textgrid_praatio/bobby_words", "Words", 4, (0.0647, 0.3469, "BOBBY")),
        ("textgrid_praatio/bobby_words_with_newlines", 0, 4, (0.0647, 0.3469, '"""BOBBY"""\nNoun')),
        ("textgrid_praatio/mary", "phone", 14, (0.3154, 0.0698, "m")),
        ("textgrid_praatio/mary", "pitch", 4, (0.5979, 0, "120")),
        ("../alice_fmri/words", None, 2127, (20.0589, 0.5627, "Alice")),
    ],
)
def test_real_textgrids(test_data, name, tier, count, first):
    table = read_textgrid(test_data / "formats" / f"{name}.TextGrid", tier)
    assert len(table) == count
    assert table.iloc[0].tolist() == pytest.approx(first, abs=1e-4)


def write(path, labels, form, start=0.0, encoding="utf-8"):
    entries = [(start + i / 4, start + (i + 1) / 4, label) for i, label in enumerate(labels)]
    grid = textgrid.Textgrid()
    grid.addTier(textgrid.IntervalTier("words", entries))
    grid.addTier(textgrid.PointTier("beats", [(start, "x")], start, entries[-1][1]))
    grid.save(str(path), format=form, includeBlankSpaces=True)
    path.write_bytes(path.read_text("utf-8").replace("\n", "\r\n").encode(encoding))
    return path


@given(
    labels=st.lists(st.text('aəʃ"= 1', min_size=1).map("w{}w".format), min_size=1, max_size=5),
    form=st.sampled_from(["long_textgrid", "short_textgrid"]),
    start=st.sampled_from([0.0, -0.5, 2.5e-05, 12.0]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_praat_saves_is_read_back(tmp_path, labels, form, start, encoding):
    table = read_textgrid(write(tmp_path / "a.TextGrid", labels, form, start, encoding), "words")
    assert table.label.tolist() == labels
    assert_allclose(table.onset, start + np.arange(len(labels)) / 4)


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
def test_a_textgrid_cut_anywhere_is_refused(tmp_path, form):
    content = write(path := tmp_path / "a.TextGrid", ["one", "sp", "two"], form).read_bytes()
    for size in range(len(content.rstrip())):
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match=r"a\.TextGrid is (truncated|not a TextGrid)"):
            read_textgrid(path, "words")


def test_tiers_and_pauses_are_chosen(tmp_path):
    path = write(tmp_path / "a.TextGrid", ["one", "SIL", "two"], "long_textgrid")
    assert read_textgrid(path, 0).label.tolist() == ["one", "two"]
    assert read_textgrid(path, 0, pauses=["two"]).label.tolist() == ["one", "SIL"]
    for tier in (None, "phones"):
        with pytest.raises(ValueError, match=r"a\.TextGrid .*\['words', 'beats'\] with tier="):
            read_textgrid(path, tier)
