import pickle
import shutil
import socket
import ssl

import numpy as np
import pandas as pd
import pytest
from cachetools import LRUCache
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skstrf.features import LanguageModelEmbedder
from skstrf.features.words import _hugging_face
from skstrf.metrics import make_rsa_scorer

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

NAME = "distilbert/distilgpt2"
TEXTS = ["tone known", "a", "mouth youth", "the cat sat on the mat", "tone known", "dream blame"]


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(NAME)


@pytest.fixture
def passes(monkeypatch):
    """Start with an empty memory cache, and list the batches that reach a model."""
    batches, forward = [], _hugging_face._forward

    def counted(network, tokens):
        if any(tokens[0]):  # not the probe made on loading
            batches.append(tokens)
        return forward(network, tokens)

    _hugging_face._MEMORY.clear()
    monkeypatch.setattr(_hugging_face, "_forward", counted)
    return batches


def save_tiny(folder, kind="GPTNeoXForCausalLM", seed=0):
    """Save a small random model that reads the words a to h."""
    import tokenizers

    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({w: i for i, w in enumerate("?abcdefgh")}, unk_token="?")
    )
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    cls = getattr(transformers, kind)
    sizes = {"vocab_size": 9, "hidden_size": 16, "num_hidden_layers": 2, "intermediate_size": 16}
    if kind.startswith("T5"):
        sizes = {"vocab_size": 9, "d_model": 16, "num_layers": 2, "d_ff": 16, "num_heads": 2}
    elif kind.startswith(("GPT", "Bert")):
        sizes |= {"num_attention_heads": 2, "max_position_embeddings": 12}
    torch.manual_seed(seed)
    model = cls(cls.config_class(**sizes)).eval()
    model.save_pretrained(folder)
    return model


def test_distilgpt2_equals_one_text_at_a_time(tokenizer, passes):
    model = transformers.AutoModel.from_pretrained(NAME).eval()
    before_norm = []
    model.ln_f.register_forward_pre_hook(lambda _, inputs: before_norm.append(inputs[0][0]))
    with torch.no_grad():
        outputs = [
            model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True)
            for text in TEXTS
        ]
    states = [torch.cat(output.hidden_states).numpy() for output in outputs]
    means = np.stack([s.mean(axis=1) for s in states], axis=1)

    def check(wanted, **options):
        found = LanguageModelEmbedder(NAME, **options).fit_transform(TEXTS)
        assert found.dtype == np.float32
        assert_allclose(found, wanted, rtol=1e-4, atol=1e-3)

    check(means[-1])
    check(means[2], layer=2)
    check(np.hstack(means), layer="all")
    check(np.hstack(means[[5, 0]]), layer=[-2, 0])
    check([s.mean(dim=0).numpy() for s in before_norm], final_norm=False)
    assert sum(map(len, passes)) == 5  # each distinct text once, for all of the above
    assert len(passes) < 5
    check([s[3, -1] for s in states], layer=3, pooling="last", batch_size=1)
    check([s[3, 0] for s in states], layer=3, pooling="first")

    embedder = LanguageModelEmbedder(NAME).fit()
    assert (embedder.n_parameters_, embedder.n_layers_) == (81_912_576, 7)
    assert len(embedder.revision_) == 40
    assert_allclose(embedder.hidden_states(TEXTS), means, rtol=1e-4, atol=1e-3)
    assert len(pickle.dumps(embedder)) < 10_000


def test_a_search_finds_the_layer_that_made_the_patterns(passes):
    first = ["red", "old", "wet", "big", "new", "hot"]
    texts = [f"{a} {b}" for a in first for b in ["dog", "house", "river", "idea"]]
    patterns = LanguageModelEmbedder(NAME, layer=3, pooling="last").fit_transform(texts)
    search = GridSearchCV(
        make_pipeline(LanguageModelEmbedder(NAME, pooling="last")),
        {"languagemodelembedder__layer": [0, 3, 6]},
        scoring=make_rsa_scorer(),
        cv=2,
    ).fit(texts, patterns)
    assert search.best_params_ == {"languagemodelembedder__layer": 3}
    assert search.best_score_ == pytest.approx(1)
    assert sum(map(len, passes)) == len(texts)


@pytest.mark.parametrize(
    ("kind", "norm"),
    [
        ("GPTNeoXForCausalLM", "final_layer_norm"),
        ("RwkvForCausalLM", "ln_out"),
        ("MambaForCausalLM", "norm_f"),
        ("T5ForConditionalGeneration", "final_layer_norm"),
        ("BertForMaskedLM", None),
    ],
)
def test_other_architectures(tmp_path, kind, norm):
    model = save_tiny(tmp_path, kind)
    network = model.encoder if kind.startswith("T5") else model.base_model
    raw = []
    if norm:
        getattr(network, norm).register_forward_pre_hook(lambda _, inputs: raw.append(inputs[0]))
    with torch.no_grad():
        final = [network(torch.tensor([ids]))[0] for ids in [[1, 2, 3], [4], [5, 6, 1]]]
    for final_norm, wanted in [(True, final), (False, raw or final)]:
        embedder = LanguageModelEmbedder(tmp_path, final_norm=final_norm)
        found = embedder.fit_transform(["a b c", "d", "e f a"])
        assert_allclose(found, torch.cat([w.mean(dim=1) for w in wanted]), atol=1e-5)
    assert embedder.n_parameters_ == sum(weight.numel() for weight in model.parameters())


def test_disk_cache_needs_no_model_and_survives_damage(tmp_path, passes):
    save_tiny(tmp_path / "model")
    embedder = LanguageModelEmbedder(tmp_path / "model", cache_dir=tmp_path / "cache")
    first = embedder.fit_transform(["a b", "c"])

    def restart():
        passes.clear()
        _hugging_face._LOADED.clear()
        _hugging_face._MEMORY.clear()

    restart()
    assert_array_equal(clone(embedder).fit_transform(["c", "a b"]), first[::-1])
    assert not _hugging_face._LOADED
    next((tmp_path / "cache").rglob("*.npy")).write_bytes(b"\x93NUM")
    next((tmp_path / "cache").rglob("*.json")).write_text("{")
    restart()
    assert_array_equal(clone(embedder).fit_transform(["a b", "c"]), first)
    assert len(passes) == 1

    save_tiny(tmp_path / "model", seed=1)
    with pytest.raises(ValueError, match="changed since fit"):
        embedder.transform(["c"])
    assert not np.allclose(embedder.fit_transform(["a b", "c"]), first)


def test_the_revision_reaches_the_hub_and_keys_the_cache(tmp_path, monkeypatch):
    from huggingface_hub import constants

    repository = tmp_path / "models--lab--ladder"
    (repository / "refs").mkdir(parents=True)
    for step in [1, 2]:
        save_tiny(repository / "snapshots" / (str(step) * 40), seed=step)
        (repository / "refs" / f"step{step}").write_text(str(step) * 40)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    # Older versions of transformers keep their own copies of both settings.
    for name, value in [("TRANSFORMERS_CACHE", str(tmp_path)), ("_is_offline_mode", True)]:
        monkeypatch.setattr(transformers.utils.hub, name, value, raising=False)
    for step in [1, 2]:
        embedder = LanguageModelEmbedder("lab/ladder", revision=f"step{step}")
        direct = LanguageModelEmbedder(repository / "snapshots" / (str(step) * 40))
        assert_array_equal(embedder.fit_transform(["a b"]), direct.fit_transform(["a b"]))
        assert embedder.revision_ == str(step) * 40
    with pytest.raises(OSError, match="revision 'step3'"):
        LanguageModelEmbedder("lab/ladder", revision="step3").fit()


def test_without_download_the_cached_model_is_read_with_no_network(monkeypatch, passes):
    online = LanguageModelEmbedder(NAME).fit()
    expected, attempts = online.transform(TEXTS), []
    _hugging_face._LOADED.clear()
    _hugging_face._load_tokenizer.cache_clear()
    _hugging_face._MEMORY.clear()
    # Sending covers the connections that are open already.
    for owner, name in [
        (socket.socket, "connect"),
        (socket.socket, "send"),
        (ssl.SSLSocket, "send"),
    ]:
        monkeypatch.setattr(owner, name, lambda *args: attempts.append(args) or 1 / 0)
    offline = LanguageModelEmbedder(NAME, download=False).fit()
    assert_array_equal(offline.transform(TEXTS), expected)
    assert offline._encoder.key == online._encoder.key
    with pytest.raises(FileNotFoundError, match=r"revision 'step3'.*downloading is off"):
        offline.set_params(revision="step3").fit()
    assert not attempts


def test_memory_cache_is_bounded(tmp_path, passes, monkeypatch):
    save_tiny(tmp_path)
    monkeypatch.setattr(_hugging_face, "_MEMORY", LRUCache(600, _hugging_face._MEMORY.getsizeof))
    found = LanguageModelEmbedder(tmp_path).fit_transform(list("abcdefgh"))
    assert len(np.unique(found, axis=0)) == 8
    assert 0 < _hugging_face._MEMORY.currsize <= 600


def test_data_frames_in_and_out(tmp_path):
    save_tiny(tmp_path)
    frame = pd.DataFrame({"text": ["a b", "c"]}, index=["x", "y"])
    output = LanguageModelEmbedder(tmp_path).set_output(transform="pandas").fit_transform(frame)
    assert list(output.index) == ["x", "y"]
    assert output.columns[-1] == "layer2_15"


def test_bad_input(tmp_path):
    folder = tmp_path / "model"
    save_tiny(folder)
    for texts, options, message in [
        ("a b", {}, "single text in a list"),
        (["a", None], {}, "Text 1 is None"),
        (["a", " "], {}, "0 tokens"),
        (["a " * 13], {}, "13 tokens.*max_length=12"),
        (["a"], {"layer": 3}, "layers 0 to 2"),
        (["a"], {"layer": []}, "layers 0 to 2"),
        (["a"], {"pooling": "max"}, "pooling must be"),
        (["a"], {"batch_size": 0}, "batch_size must be"),
        (["a"], {"revision": "step1"}, "is a folder"),
    ]:
        with pytest.raises(ValueError, match=message):
            LanguageModelEmbedder(folder, **options).fit_transform(texts)
    cut = LanguageModelEmbedder(folder, max_length=2).fit_transform(["a b " * 9, "a b"])
    assert_allclose(cut[0], cut[1], atol=1e-6)

    bare = shutil.copytree(folder, tmp_path / "bare", ignore=shutil.ignore_patterns("*token*"))
    with pytest.raises(ValueError, match="tokenizer="):
        LanguageModelEmbedder(bare).fit_transform(["a b"])
    borrowed = LanguageModelEmbedder(bare, tokenizer=folder).fit_transform(["a b"])
    assert_allclose(borrowed[0], cut[1], atol=1e-6)

    config = transformers.AutoConfig.from_pretrained(folder)
    config.num_hidden_layers = 3
    config.save_pretrained(folder)
    with pytest.raises(ValueError, match="left random"):
        LanguageModelEmbedder(folder).fit()
