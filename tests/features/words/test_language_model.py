import json
import os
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

from skstrf import rsa
from skstrf.features import LanguageModelEmbedder
from skstrf.features.pretrained import _cache, _source, _weights
from skstrf.features.words import _hugging_face, _networks
from skstrf.features.words._text_encoder import Encoder
from skstrf.features.words._unit_scaling import UnitScaling
from skstrf.metrics import make_rsa_scorer

from .tiny import save_tiny

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

NAME = "distilbert/distilgpt2"
PLAIN = {"start_token": False, "standardize": False}
TEXTS = ["tone known", "a", "mouth youth", "the cat sat on the mat", "tone known", "dream blame"]


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(NAME)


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
        found = LanguageModelEmbedder(NAME, **PLAIN, **options).fit_transform(TEXTS)
        assert found.dtype == np.float32
        assert_allclose(found, wanted, rtol=1e-4, atol=1e-3)

    check(means[-1])
    check(means[2], layer=2)
    check(np.hstack(means), layer="all")
    check(np.hstack(means[[5, 0]]), layer=[-2, 0])
    check([s.mean(dim=0).numpy() for s in before_norm], final_norm=False)
    assert sum(map(len, passes)) == 5  # each distinct text once, for all of the above
    assert len(passes) < 5
    original = LanguageModelEmbedder(NAME, recipe="original").fit_transform(TEXTS)
    assert_allclose(original, [s.mean(dim=0).numpy() for s in before_norm], rtol=1e-4, atol=1e-3)
    check([s[3, -1] for s in states], layer=3, pooling="last", batch_size=1)
    check([s[3, 0] for s in states], layer=3, pooling="first")

    embedder = LanguageModelEmbedder(NAME, **PLAIN).fit()
    assert (embedder.n_parameters_, embedder.n_layers_) == (81_912_576, 7)
    assert len(embedder.revision_) == 40
    assert_allclose(embedder.hidden_states(TEXTS), means, rtol=1e-4, atol=1e-3)
    assert len(pickle.dumps(embedder)) < 10_000


def test_the_start_token_comes_first_and_stays_out_of_the_pooling(tokenizer):
    embedder = LanguageModelEmbedder(NAME, layer=3, start_token=True, standardize=False).fit()
    model, _ = _networks.load_network(embedder._encoder.model, "float32", "cpu")
    tokens = [tokenizer(f"<|endoftext|> {text}", return_tensors="pt") for text in TEXTS]
    with torch.no_grad():
        states = [model(**ids, output_hidden_states=True).hidden_states[3][0] for ids in tokens]
    for pooling, wanted in [
        ("mean", [s[1:].mean(dim=0) for s in states]),
        ("first", [s[1] for s in states]),
        ("last", [s[-1] for s in states]),
    ]:
        found = embedder.set_params(pooling=pooling).fit_transform(TEXTS)
        assert_allclose(found, np.stack(wanted), atol=1e-4)
    assert embedder.count_tokens(TEXTS).tolist() == [len(s) - 1 for s in states]
    assert_allclose(embedder.transform([" a"])[0], found[1], atol=1e-4)


def test_a_tokenizers_own_special_tokens_are_not_doubled(tmp_path):
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "c", "d"]
    save_tiny(tmp_path / "model", "BertForMaskedLM")
    (tmp_path / "vocab.txt").write_text("\n".join(vocabulary))
    transformers.BertTokenizer.from_pretrained(tmp_path).save_pretrained(tmp_path / "words")
    embedder = LanguageModelEmbedder(
        tmp_path / "model", tokenizer=tmp_path / "words", start_token=True
    )
    assert embedder.fit()._encoder.tokenize(["a b c"]) == [[2, 5, 6, 7, 3]]
    embedder.set_params(max_length=4, pooling="last")
    assert embedder.fit()._encoder.tokenize(["a b c"]) == [[2, 6, 7, 3]]


@pytest.mark.parametrize("start_token", [False, True])
def test_a_cut_text_keeps_the_token_that_is_pooled(tmp_path, start_token):
    save_tiny(tmp_path)
    contexts = [" ".join("abcdefgh"[:n]) for n in range(1, 9)]
    ends = [" ".join(text.split()[-4 + start_token :]) for text in contexts]
    embedder = LanguageModelEmbedder(tmp_path, pooling="last", start_token=start_token)
    wanted = embedder.fit_transform(ends)
    assert_allclose(embedder.set_params(max_length=4).fit_transform(contexts), wanted, atol=1e-6)
    assert embedder.count_tokens(contexts).max() == 4 - start_token
    with pytest.raises(ValueError, match="pooling='last'"):
        embedder.set_params(pooling="mean").fit_transform(contexts)


def test_standardizing_uses_the_texts_of_fit_in_every_layer(tmp_path):
    save_tiny(tmp_path)
    train, test = ["a b", "c", "d e f", "g"], ["h a"]
    plain = LanguageModelEmbedder(tmp_path).fit()
    embedder = LanguageModelEmbedder(tmp_path, layer=1, standardize=True).fit(train)
    layers = zip(plain.hidden_states(train), plain.hidden_states(test), strict=True)
    wanted = [(new - seen.mean(axis=0)) / seen.std(axis=0) for seen, new in layers]
    assert_allclose(embedder.hidden_states(test), wanted, rtol=1e-4, atol=1e-4)
    assert_allclose(embedder.transform(test), wanted[1], rtol=1e-4, atol=1e-4)


def test_by_default_the_distances_are_not_token_counts():
    words = "table water horse apple money chair kumquat armadillo flamingo rutabaga xylophone"
    embedder = LanguageModelEmbedder(NAME).fit(words := words.split())
    counts = rsa.scalar_rdm(embedder.count_tokens(words))
    for states in embedder.hidden_states(words):
        assert abs(rsa.compare_rdms(rsa.compute_rdm(states), counts)) < 0.3
    assert_allclose(embedder.transform(words[-2:]), states[-2:], atol=1e-5)
    plain = LanguageModelEmbedder(NAME, recipe="original").fit_transform(words)
    assert rsa.compare_rdms(rsa.compute_rdm(plain), counts) > 0.6


def test_damping_leaves_the_trend_as_strong_as_any_other_direction():
    rng, counts = np.random.default_rng(0), np.arange(12) % 4
    states = rng.normal(size=(12, 50)) + np.outer(counts, rng.normal(size=50))
    UnitScaling(states, counts, standardize=True).apply(states, counts)
    x = (counts - counts.mean()) / np.linalg.norm(counts - counts.mean())
    assert_allclose(np.square(x @ states).sum(), np.square(states).sum() / 11)


@pytest.mark.parametrize(
    ("kind", "blocks"),
    [
        ("GPTNeoXForCausalLM", "layers"),
        ("RwkvForCausalLM", "blocks"),
        ("MambaForCausalLM", "layers"),
        ("T5ForConditionalGeneration", "block"),
        ("BertForMaskedLM", "encoder.layer"),
        ("FlaubertModel", "layer_norm2"),
    ],
)
def test_layer_k_is_the_output_of_block_k(tmp_path, kind, blocks):
    model = save_tiny(tmp_path, kind)
    network = model.encoder if kind.startswith("T5") else model.base_model
    stack, states = network.get_submodule(blocks), []
    first = network.attentions[0] if kind.startswith("Flaubert") else stack[0]
    first.register_forward_pre_hook(lambda _, inputs: states.append(inputs[0].clone()))
    for block in stack:
        block.register_forward_hook(
            lambda *call: states.append(call[2][0] if isinstance(call[2], tuple) else call[2])
        )
    with torch.no_grad():
        network(torch.tensor([[3, 4, 5]]))
    found = LanguageModelEmbedder(tmp_path, recipe="original").fit().hidden_states(["c d e"])
    assert_allclose(found, [state.mean(dim=1).numpy() for state in states], atol=1e-5)


def test_a_repositorys_code_runs_only_when_trusted(tmp_path, monkeypatch):
    folder = tmp_path / "own"
    save_tiny(folder, "GPT2LMHeadModel")
    wanted = LanguageModelEmbedder(folder).fit_transform(["a b"])
    (folder / "own.py").write_text(
        "import os, transformers\n"
        "os.environ['OWN_CODE_RAN'] = 'yes'\n"
        "class Config(transformers.GPT2Config):\n    model_type = 'own'\n"
        "class Model(transformers.GPT2LMHeadModel):\n    config_class = Config\n"
    )
    config = json.loads((folder / "config.json").read_text())
    code = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    config |= {"model_type": "own", "auto_map": code, "architectures": ["Model"]}
    (folder / "config.json").write_text(json.dumps(config))
    monkeypatch.setenv("OWN_CODE_RAN", "no")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)

    with pytest.raises(ValueError, match="trust_remote_code=True"):
        LanguageModelEmbedder(folder).fit()
    assert os.environ["OWN_CODE_RAN"] == "no"
    found = LanguageModelEmbedder(folder, trust_remote_code=True).fit_transform(["a b"])
    assert os.environ["OWN_CODE_RAN"] == "yes"
    assert_allclose(found, wanted, atol=1e-6)
    with pytest.raises(ValueError, match="trust_remote_code=True"):
        LanguageModelEmbedder(folder).fit()


def test_the_cache_keeps_the_names_that_release_0_1_0_gave():
    source = _source.Source("lab/model", None, "1" * 40)
    encoder = Encoder(source, source, "mean", True, False, None, "float32")
    assert encoder.key == "v1-58a01eaeb442e3972dc59453bdef7866"
    assert _cache.digest("tone known") == "20217f86c5016d2a3b12f8274433f70e"


def test_a_search_finds_the_layer_that_made_the_patterns(passes):
    first = ["red", "old", "wet", "big", "new", "hot"]
    texts = [f"{a} {b}" for a in first for b in ["dog", "house", "river", "idea"]]
    patterns = LanguageModelEmbedder(NAME, layer=3, pooling="last", **PLAIN).fit_transform(texts)
    search = GridSearchCV(
        make_pipeline(LanguageModelEmbedder(NAME, pooling="last", **PLAIN)),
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
        embedder = LanguageModelEmbedder(tmp_path, final_norm=final_norm, **PLAIN)
        found = embedder.fit_transform(["a b c", "d", "e f a"])
        assert_allclose(found, torch.cat([w.mean(dim=1) for w in wanted]), atol=1e-5)
    assert embedder.n_parameters_ == sum(weight.numel() for weight in model.parameters())


def test_disk_cache_needs_no_model_and_survives_damage(tmp_path, passes):
    save_tiny(tmp_path / "model")
    embedder = LanguageModelEmbedder(tmp_path / "model", cache_dir=tmp_path / "cache", **PLAIN)
    first = embedder.fit_transform(["a b", "c"])

    def restart():
        passes.clear()
        _weights._LOADED.clear()
        _cache._MEMORY.clear()

    restart()
    assert_array_equal(clone(embedder).fit_transform(["c", "a b"]), first[::-1])
    assert not _weights._LOADED
    next((tmp_path / "cache").rglob("*.npy")).write_bytes(b"\x93NUM")
    next((tmp_path / "cache").rglob("*.json")).write_text("{")
    restart()
    assert_allclose(clone(embedder).fit_transform(["a b", "c"]), first, rtol=1e-5, atol=1e-6)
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
        assert_allclose(
            embedder.fit_transform(["a b"]), direct.fit_transform(["a b"]), rtol=1e-5, atol=1e-6
        )
        assert embedder.revision_ == str(step) * 40
    with pytest.raises(OSError, match="revision 'step3'"):
        LanguageModelEmbedder("lab/ladder", revision="step3").fit()


def test_without_download_the_cached_model_is_read_with_no_network(monkeypatch, passes):
    online = LanguageModelEmbedder(NAME).fit()
    expected, attempts = online.transform(TEXTS), []
    _weights._LOADED.clear()
    _hugging_face.load_tokenizer.cache_clear()
    _cache._MEMORY.clear()
    # Sending covers the connections that are open already.
    for owner, name in [
        (socket.socket, "connect"),
        (socket.socket, "send"),
        (ssl.SSLSocket, "send"),
    ]:
        monkeypatch.setattr(owner, name, lambda *args: attempts.append(args) or 1 / 0)
    offline = LanguageModelEmbedder(NAME, download=False).fit()
    assert_allclose(offline.transform(TEXTS), expected, rtol=1e-5, atol=1e-6)
    assert offline._encoder.key == online._encoder.key
    with pytest.raises(FileNotFoundError, match=r"revision 'step3'.*downloading is off"):
        offline.set_params(revision="step3").fit()
    assert not attempts


def test_memory_cache_is_bounded(tmp_path, passes, monkeypatch):
    save_tiny(tmp_path)
    monkeypatch.setattr(_cache, "_MEMORY", LRUCache(600, _cache._MEMORY.getsizeof))
    found = LanguageModelEmbedder(tmp_path).fit_transform(list("abcdefgh"))
    assert len(np.unique(found, axis=0)) == 8
    assert 0 < _cache._MEMORY.currsize <= 600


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
        (["a " * 13], {}, "14 tokens.*max_length=12"),
        (["a"], {"layer": 3}, "layers 0 to 2"),
        (["a"], {"layer": []}, "layers 0 to 2"),
        (["a"], {"pooling": "max"}, "pooling must be"),
        (["a", "a"], {"standardize": True}, "two different texts"),
        (["a"], {"trust_remote_code": "no"}, "trust_remote_code must be"),
        (["a", " "], {"start_token": True}, "0 tokens"),
        (["a"], {"batch_size": 0}, "batch_size must be"),
        (["a"], {"revision": "step1"}, "is a folder"),
    ]:
        with pytest.raises(ValueError, match=message):
            LanguageModelEmbedder(folder, **options).fit_transform(texts)
    with pytest.raises(ValueError, match="2 different texts are the same"):
        LanguageModelEmbedder(folder, max_length=3).fit_transform(["a b " * 9, "a b"])
    cut = LanguageModelEmbedder(folder, max_length=3).fit_transform(["a b " * 9])

    bare = shutil.copytree(folder, tmp_path / "bare", ignore=shutil.ignore_patterns("*token*"))
    with pytest.raises(ValueError, match="tokenizer="):
        LanguageModelEmbedder(bare).fit_transform(["a b"])
    borrowed = LanguageModelEmbedder(bare, tokenizer=folder).fit_transform(["a b"])
    assert_allclose(borrowed, cut, atol=1e-6)

    config = transformers.AutoConfig.from_pretrained(folder)
    config.num_hidden_layers = 3
    config.save_pretrained(folder)
    with pytest.raises(ValueError, match="left random"):
        LanguageModelEmbedder(folder).fit()
