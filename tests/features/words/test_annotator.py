import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from skstrf.features import EventImpulses, LanguageModelAnnotator, PhoneticFeatures, TrialUnion
from skstrf.features.pretrained import _cache, _weights
from skstrf.features.words._word_scorer import windows

from .aligned import PHONES, write_textgrid
from .tiny import save_tiny

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.filterwarnings("error::skstrf.exceptions.SkstrfWarning")

NAME = "distilbert/distilgpt2"
ALL = ["surprisal", "entropy", "embedding"]
# "b c" stands for a word of two tokens.
STORY = ["a", "b c", "d", "h", "e f g", "a", "a", "c", "b h", "d", "g", "f e", "a", "b", "c d"]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    save_tiny(folder := tmp_path_factory.mktemp("tiny"))
    return folder


def annotate(model, words, **options):
    table = words if hasattr(words, "columns") else pd.DataFrame({"word": words})
    annotator = LanguageModelAnnotator(model, **{"outputs": ALL, "context": 8} | options)
    return annotator.fit_transform([{"events": table}])[0]["events"]


def values(table):
    return np.column_stack([table.lm_surprisal, table.lm_entropy, np.stack(table.lm_embedding)])


def one_word(model, before, word, layer):
    """Surprisal, entropy and the mean state of the tokens ``word``, from a pass of their own."""
    with torch.no_grad():
        output = model(torch.tensor([before + word]), output_hidden_states=True)
    log_p = output.logits[0, len(before) - 1 : -1].double().log_softmax(dim=1) / np.log(2)
    surprisal = -sum(log_p[row, token] for row, token in enumerate(word))
    state = output.hidden_states[layer][0, len(before) :].mean(dim=0)
    return np.r_[surprisal, -(2 ** log_p[0] * log_p[0]).sum(), state]


def test_distilgpt2_equals_one_word_at_a_time(passes):
    text = "Alice peeped at Dinah's waistcoat, thinking of naïve marmalade"
    words = text.replace("'", " '").replace(",", " ,").split()
    table = annotate(NAME, words, layer=[4, -1], context=512, attach="'s|,")
    assert len(passes) == 1
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    assert passes[0][0] == tokenizer.encode(f"<|endoftext|> {text}")
    model = next(iter(_weights._LOADED.values()))[0]
    before, rows = [tokenizer.bos_token_id], []
    for word in words:
        tokens = tokenizer.encode(word if word in ("'s", ",") else f" {word}")
        rows.append(one_word(model, before, tokens, 4))
        before += tokens
    assert_allclose(values(table)[:, : 2 + 768], rows, atol=1e-4)
    assert_array_equal(np.stack(table.lm_layer6), np.stack(table.lm_embedding)[:, 768:])
    assert np.abs(np.stack(table.lm_layer4)).max() < 200  # the start token's state is above 1000


@pytest.mark.parametrize("kind", ["GPTNeoXForCausalLM", "MambaForCausalLM", "RwkvForCausalLM"])
def test_a_long_text_is_read_in_strides(tmp_path, kind, passes):
    model = save_tiny(tmp_path, kind)
    tokens = ["?abcdefgh".index(letter) for letter in " ".join(STORY).split()]
    # A pass holds 7 tokens and moves on by 3, so token 7 is the first that loses sight of token 0.
    starts = [max(0, 3 * ((index - 4) // 3)) for index in range(len(tokens))]
    first = int(kind.startswith("GPT"))  # where transformers lists the first block's output
    rows = [one_word(model, [0, *tokens[s:i]], [tokens[i]], first) for i, s in enumerate(starts)]
    groups = np.split(np.array(rows), np.cumsum([len(word.split()) for word in STORY])[:-1])
    for pooling, pick in [("mean", slice(None)), ("first", slice(1)), ("last", slice(-1, None))]:
        wanted = [np.r_[g[:, 0].sum(), g[0, 1], g[pick, 2:].mean(axis=0)] for g in groups]
        found = annotate(tmp_path, STORY, layer=1, stride=3, pooling=pooling)
        assert_allclose(values(found), wanted, atol=1e-5)
    assert len(passes) == 3 * 6


@given(st.integers(1, 200), st.integers(2, 40), st.integers(1, 39))
def test_every_token_is_new_in_one_pass(n_tokens, context, stride):
    stride = min(stride, context - 1)
    passes = list(windows(n_tokens, context, stride))
    assert [i for _, new, end in passes for i in range(new, end)] == list(range(n_tokens))
    assert all(end - begin < context for begin, _, end in passes)
    assert all(new - begin + 1 == context - stride for begin, new, _ in passes[1:])


def test_no_value_depends_on_a_later_word(tiny):
    whole = values(annotate(tiny, STORY))
    for n in range(1, len(STORY)):
        for ending in ([], ["h h h"] * 4):
            assert_allclose(values(annotate(tiny, STORY[:n] + ending))[:n], whole[:n], atol=1e-5)


def test_words_are_read_by_onset_and_without_pauses(tiny):
    table = pd.DataFrame({"Onset": np.arange(16.0), "Label": ["a ", *STORY[1:3], "sp", *STORY[3:]]})
    shuffled = table.sample(frac=1, random_state=0)
    original = shuffled.copy()
    result = annotate(tiny, shuffled)
    assert list(result.index) == [row for row in shuffled.index if row != 3]
    assert_allclose(
        values(result.sort_index()), values(annotate(tiny, STORY)), rtol=1e-5, atol=1e-6
    )
    pd.testing.assert_frame_equal(shuffled, original)
    assert annotate(tiny, table[:0]).shape == (0, 5)


def test_what_nobody_heard_changes_nothing(tiny):
    story = [word for word in STORY if " " in word]
    wanted, capitals = values(annotate(tiny, story)), [word.upper() for word in story]
    for words in (capitals, ["[bracketed]", *capitals[:2], "{BR}", "<unk>", "sp", *capitals[2:]]):
        assert_allclose(values(annotate(tiny, words)), wanted, atol=1e-6)
    assert not np.allclose(values(annotate(tiny, capitals, lowercase=False)), wanted)


@pytest.mark.parametrize("kind", ["GPT2LMHeadModel", "MambaForCausalLM", "RwkvForCausalLM"])
def test_static_vectors_know_no_context_and_no_position(tmp_path, kind, passes):
    table = save_tiny(tmp_path, kind).get_input_embeddings().weight.detach().numpy()
    wanted = [table[["?abcdefgh".index(k) for k in word.split()]].mean(axis=0) for word in STORY]
    words = pd.DataFrame({"word": STORY, "onset": np.arange(15)})[::-1]
    found = annotate(tmp_path, words, outputs=["static", "position"])[::-1]
    assert_allclose(np.stack(found.lm_static), wanted, atol=1e-6)
    assert found.lm_position.tolist() == list(range(15))
    assert not passes
    layer = np.stack(annotate(tmp_path, STORY, layer=0).lm_embedding)
    assert np.allclose(layer, wanted, atol=1e-6) != kind.startswith("GPT2")


def test_an_untrained_copy_follows_its_seed_and_not_the_weights(tiny, tmp_path):
    save_tiny(tmp_path, seed=5)
    state = torch.get_rng_state()
    first = values(annotate(tiny, STORY, untrained=True, random_state=1))
    assert torch.equal(state, torch.get_rng_state())
    assert_allclose(values(annotate(tmp_path, STORY, untrained=True, random_state=1)), first, 1e-5)
    for options in ({}, {"untrained": True, "random_state": 2}):
        assert not np.allclose(values(annotate(tiny, STORY, **options)), first, atol=1e-3)


def test_pieces_keep_their_spaces_in_a_file(tmp_path, passes):
    pieces = pd.DataFrame({"word": [" The", " ferry", "man", " didn", "'t", " sleep", "."]})
    pieces.to_csv(tmp_path / "pieces.csv")
    LanguageModelAnnotator(NAME).fit_transform([{"events": tmp_path / "pieces.csv"}])
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    assert tokenizer.decode(passes[0][0][1:]) == " The ferryman didn't sleep."


def test_later_steps_read_the_new_columns_and_the_other_tiers(tiny, tmp_path):
    words = [(0.2, 0.5, "a"), (0.6, 0.9, "b")]
    record = {"events": write_textgrid(tmp_path / "a.TextGrid", phones=PHONES, words=words)}
    union = TrialUnion(
        [
            ("words", EventImpulses(10, predictors=["surprisal", "other_surprisal"])),
            ("phones", EventImpulses(10, tier="phones")),
            ("is", PhoneticFeatures(10, features="vowel")),
        ]
    )
    first = LanguageModelAnnotator(tiny, context=8)
    model = make_pipeline(first, clone(first).set_params(prefix="other"), union)
    (result,) = model.set_output(transform="pandas").fit_transform([record | {"duration": 1}])
    assert list(result) == list(model.get_feature_names_out())
    bits = annotate(tiny, ["a", "b"]).lm_surprisal
    assert_allclose(result.iloc[[2, 6], :2], np.column_stack([bits, bits]))
    assert result.iloc[:, 2:].sum().tolist() == [4, 2]


def test_a_trial_without_words_gives_zeros(tiny, tmp_path):
    tiers = [[(0.2, 0.5, "a")], [(0, 1, "")]]
    X = [
        {"events": write_textgrid(tmp_path / f"{n}.TextGrid", words=words), "duration": 1}
        for n, words in enumerate(tiers)
    ]
    spoken, silent = make_pipeline(
        LanguageModelAnnotator(tiny, outputs=ALL, context=8),
        EventImpulses(10, predictors=["surprisal", "lm_embedding"], tier="words"),
    ).fit_transform(X)
    assert spoken[2].all()
    assert_array_equal(silent, np.zeros((10, 17)))


def test_blocks_of_a_story_share_one_reading(tiny, passes):
    table = pd.DataFrame({"onset": np.arange(15.0), "word": STORY})
    model = make_pipeline(
        LanguageModelAnnotator(tiny, context=12, stride=11),
        EventImpulses(1, predictors="surprisal"),
    )
    blocks = model.fit_transform([{"events": table, "excerpt": (t, t + 5)} for t in (0, 5, 10)])
    assert_allclose(
        np.vstack(blocks),
        model.transform([{"events": table, "duration": 15}])[0],
        rtol=1e-5,
        atol=1e-6,
    )
    assert len(passes) == 2


def test_the_disk_cache_needs_no_model_and_follows_the_settings(tiny, tmp_path, passes):
    first = values(annotate(tiny, STORY, cache_dir=tmp_path))
    _weights._LOADED.clear()
    _cache._MEMORY.clear()
    changed = annotate(tiny, STORY, cache_dir=tmp_path)
    assert not _weights._LOADED
    changed.lm_embedding[0][:] = 0
    for path in tmp_path.rglob("*.npy"):
        path.write_bytes(b"")
    assert_allclose(values(annotate(tiny, STORY, cache_dir=tmp_path)), first, rtol=1e-5, atol=1e-6)
    for options in ({"context": 9}, {"stride": 2}, {"pooling": "last"}, {"layer": 0}):
        assert not np.allclose(values(annotate(tiny, STORY, cache_dir=tmp_path, **options)), first)


@pytest.mark.parametrize("kind", ["BertForMaskedLM", "T5ForConditionalGeneration"])
def test_a_model_that_reads_ahead_is_refused(tmp_path, kind):
    save_tiny(tmp_path, kind)
    with pytest.raises(ValueError, match="not a causal language model"):
        annotate(tmp_path, STORY)


@pytest.mark.parametrize(
    ("words", "options", "message"),
    [
        (STORY, {"context": 13}, "context=12 or less"),
        (STORY, {"stride": 8}, "tokens would be skipped"),
        (STORY, {"outputs": "surprise"}, "Did you mean 'surprisal'"),
        (STORY, {"layer": 3}, "layers 0 to 2"),
        (STORY, {"attach": "("}, "regular expression"),
        (STORY, {"word_column": "token"}, "no column 'token'.*word_column="),
        (["K", "AE1", "T"], {}, "holds phones.*Cohort"),
        (["a", None], {}, "Trial 0 of X.*'word' has no value for row 1"),
    ],
)
def test_bad_input_is_named(tiny, words, options, message):
    with pytest.raises(ValueError, match=message):
        annotate(tiny, words, **options)


def test_a_raw_still_gives_the_duration_after_annotation(tiny):
    raw = mne.io.RawArray(np.zeros((1, 20)), mne.create_info(1, 10), first_samp=7, verbose="error")
    raw.set_annotations(mne.Annotations([0.2, 1.1], 0.1, ["a", "b"]))
    steps = LanguageModelAnnotator(tiny, context=8), EventImpulses(10, predictors="surprisal")
    (frames,) = make_pipeline(*steps).fit_transform([{"events": raw}])
    assert len(frames) == 20 and np.flatnonzero(frames).tolist() == [2, 11]
