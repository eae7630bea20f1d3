"""The model side: layers, recipes, token counts, copied checkpoints and tables of features."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

from skstrf._cli import main
from skstrf.exceptions import InferenceWarning
from skstrf.fmri import Patterns
from skstrf.studies.alignment import _figures, _layers, run_study
from skstrf.studies.alignment._inputs import read_features, read_models

QUICK = {"n_permutations": 199, "n_resamples": 20, "n_simulations": 5, "random_state": 0}


def listing(folder, rows):
    for index, row in enumerate(rows):
        row["features"].to_csv(folder / f"{index}.csv")
        row["features"] = folder / f"{index}.csv"
    return pd.DataFrame(rows)


@pytest.fixture(scope="module")
def layered(toy, tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("layers")
    rows = [
        {"family": "net", "step": step, "layer": layer}
        | {"features": toy["features"] + (abs(layer - 2) + 1 / step) * rng.normal(size=(24, 7))}
        for step in (1, 10)
        for layer in range(4)
    ]
    models = listing(folder, [*rows, {"family": "truth", "features": toy["features"]}])
    patterns = toy["signal"]["words", "a"] | toy["signal"]["words", "b"]
    return run_study(patterns, toy["stimuli"], models, output_dir=folder, **QUICK), folder


def test_layers_are_a_dimension_of_the_results(layered):
    result, folder = layered
    curve = pd.read_csv(folder / "alignment_by_layer.csv").query("step == 10")
    assert curve["layer"].tolist() == [0, 1, 2, 3] and curve["rsa_mean"].argmax() == 2
    columns = ["rsa_ci_low", "rsa_ci_high"]
    assert np.allclose(result.by_layer[columns], result.by_checkpoint[columns])  # one cell
    best = pd.read_csv(folder / "alignment_best_layer.csv")
    assert best["step"].tolist() == [1, 10] and best["best_layer"][1] == 2
    assert best["rsa_held_out"][1] == pytest.approx(curve["rsa_subject_mean"].max())
    assert result.by_family[["n_checkpoints", "n_layers"]].to_numpy().tolist() == [[2, 4], [1, 1]]
    assert (folder / "figures" / "layers.png").exists()


def test_the_report_on_one_cell(layered):
    result, folder = layered
    page = (folder / "report.html").read_text()
    assert "<td>all</td>" not in page and "frac_of_ceiling_mean" not in page
    truth = result.by_family.iloc[-1]
    assert f"{truth['frac_of_ceiling_subject_mean']:.4g}" in page
    assert truth["frac_of_upper_ceiling"] < 1 < truth["frac_of_ceiling_mean"]
    figure = _figures._ceilings(result.ceilings)
    figure.draw_without_rendering()
    legend = figure.legends[0].get_window_extent()
    assert legend.x0 >= 0 and legend.x1 <= figure.bbox.x1
    assert figure.axes[0].get_xticklabels()[0].get_text() == "All data"


def held_out(scores, index):
    layers = pd.DataFrame({"family": "a", "step": 0, "layer": range(scores.shape[1])})
    ceilings = pd.DataFrame({"ceiling_lower": [0.5, 0.5], "beats_noise": True})
    index = pd.MultiIndex.from_tuples(index, names=["cell", "subject"])
    return _layers.best_layers(layers, pd.DataFrame(scores, index), ceilings).iloc[0]


def test_a_subject_has_no_say_in_its_own_layer_in_any_cell():
    scores = np.array([[9.0, 1], [0, 2], [0, 3], [8, 4], [0, 5]])
    best = held_out(scores, [(0, "x"), (0, "y"), (0, "z"), (1, "x"), (1, "y")])
    assert best["best_layer"] == 0 and best["share_choosing_best"] == pytest.approx(2 / 3)
    assert best["rsa_held_out"] == pytest.approx((1 / 3 + 4 / 2) / 2)
    assert np.isnan(held_out(scores[:2], [(0, "x"), (1, "x")])["rsa_held_out"])


def test_choosing_among_useless_layers_gains_nothing():
    rng, index = np.random.default_rng(0), [(0, subject) for subject in range(4)]
    found = pd.DataFrame([held_out(rng.normal(size=(4, 12)), index) for _ in range(40)])
    assert abs(found["rsa_held_out"].mean()) < 0.25 and found["rsa_in_sample"].mean() > 0.6


def test_checkpoints_with_one_rdm_are_pointed_out(toy, tmp_path):
    features, noise = toy["features"], np.random.default_rng(0).normal(size=(24, 7))
    copies = {0: features + noise, 8: features + 0.99 * noise, 64: features}
    copies |= {512: features.astype("float32"), 4000: features}
    models = listing(
        tmp_path, [{"family": "a", "step": s, "features": f} for s, f in copies.items()]
    )
    with pytest.warns(InferenceWarning, match="a: steps 64, 512, 4000 give the same RDM"):
        result = run_study(toy["signal"]["words", "a"], toy["stimuli"], models, **QUICK)
    assert result.by_checkpoint["same_rdm_as_step"].fillna(-1).tolist() == [-1, -1, -1, 64, 64]
    assert "same RDM" in result.notes[-1]


def test_the_true_layer_of_a_real_model_is_found(one_child):
    pytest.importorskip("transformers")
    from skstrf.features import LanguageModelEmbedder

    stimuli = one_child.stimuli.query("task == 'AudSem'")[["stimulus", "text", "condition"]]
    embedder = LanguageModelEmbedder(layer=3, start_token=True, standardize=True)
    truth, rng = embedder.fit_transform(stimuli["text"]), np.random.default_rng(0)
    patterns = {
        subject: Patterns(
            truth @ rng.normal(size=(768, 400)) / 768**0.5 + rng.normal(size=(72, 400)),
            stimuli["stimulus"],
            covariance=np.eye(72),
        )
        for subject in range(8)
    }
    models = pd.DataFrame({"family": ["new", "old"], "model": embedder.model, "layer": "all"})
    models["recipe"] = [None, "original"]
    with pytest.warns(InferenceWarning) as caught:
        result = run_study(patterns, stimuli, models, **QUICK)
    assert [str(w.message)[:4] for w in caught if "token count" in str(w.message)] == ["old:"]
    new, old = (row for _, row in result.best_layer.iterrows())
    assert (new["best_layer"], new["share_choosing_best"]) == (3, 1)
    assert new["rsa_held_out"] > 1.3 * old["rsa_held_out"]
    assert (new["recipe"], old["recipe"]) == ("start token, standardised, damped, mean", "original")
    plain = LanguageModelEmbedder(layer=3, recipe="original").fit()
    counts = plain.count_tokens(stimuli["text"])[:, None]
    wanted = stats.spearmanr(pdist(plain.transform(stimuli["text"]), "correlation"), pdist(counts))
    row = result.by_layer.query("family == 'old' and layer == 3")
    assert row["token_count_rho"].item() == pytest.approx(wanted.statistic, abs=1e-6)


def test_remote_code_takes_both_the_table_and_the_caller(toy, tmp_path, monkeypatch, capsys):
    pytest.importorskip("transformers")
    from skstrf.features import LanguageModelEmbedder

    def fit(embedder, texts):
        raise ValueError(f"trust_remote_code is {embedder.trust_remote_code}.")

    monkeypatch.setattr(LanguageModelEmbedder, "fit", fit)
    for cell, argument, message in [
        ("yes", False, "a table alone cannot"),
        (None, True, "is False.*--trust-remote-code"),
        ("yes", True, "is True"),
    ]:
        models = pd.DataFrame([{"family": "a", "model": "some/model", "trust_remote_code": cell}])
        with pytest.raises(ValueError, match=message):
            options = QUICK | {"trust_remote_code": argument}
            run_study(toy["signal"]["words", "a"], toy["stimuli"], models, **options)
    models.to_csv(tmp_path / "models.csv", index=False)
    assert main(["align", "--no-download", "--models", str(tmp_path / "models.csv")]) == 1
    assert "--trust-remote-code" in capsys.readouterr().err


def test_options_as_people_type_them(tmp_path):
    rows = ["family;model;layer;start_token;Standardize;pooling"]
    rows += ["a;x;All;Yes;TRUE;Last", "b;x;0, 3, -1;1;no;", "c;x;2.0;;0;mean", "d;x;;;;"]
    (tmp_path / "models.csv").write_text("\n".join(rows))
    table = read_models(tmp_path / "models.csv")
    assert table["layer"].fillna("").tolist() == ["all", "0 3 -1", "2", ""]
    assert table["start_token"].tolist() == [True, True, True, True]
    assert table["standardize"].tolist() == [True, False, False, True]
    assert table["pooling"].tolist() == ["last", "mean", "mean", "mean"]
    pd.testing.assert_frame_equal(read_models(table), table)
    listed = pd.DataFrame({"family": ["a"], "model": "x", "layer": [[1, 2]], "start_token": True})
    assert read_models(listed)["layer"][0] == "1 2"


@pytest.mark.parametrize(
    "text, message",
    [
        ("family,model,start_token\na,x,maybe\n", "yes or no for 'start_token'"),
        ("family,model,pooling\na,x,max\n", "'pooling' among"),
        ("family,model,layer\na,x,2-5\n", "spaces between"),
        ("family,features,layer\na,x.csv,all\n", "each layer a row"),
        ("family,model,layer\na,x,1\na,y,2\n", "not two layers of one model"),
        ("family,model,step,standardize\na,x,1,no\na,y,2,\n", "values of 'standardize'"),
    ],
)
def test_bad_options_in_the_list(tmp_path, text, message):
    (tmp_path / "models.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_models(tmp_path / "models.csv")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["index", "level_0", "X", "X.1", "...1", "", "Row", "ID"])
def test_row_numbers_are_not_a_feature(toy, tmp_path, name):
    table = toy["features"].reset_index()
    table.insert(0, name, np.arange(24) * 2 + 1)
    table.sort_values("stimulus").to_csv(tmp_path / "features.csv", index=False)
    pd.testing.assert_frame_equal(
        read_features(tmp_path / "features.csv"), toy["features"].sort_index()
    )


def test_columns_that_may_be_row_numbers(toy, tmp_path):
    def read(**columns):
        toy["features"].assign(**columns).to_csv(tmp_path / "features.csv")
        return list(read_features(tmp_path / "features.csv"))[7:]

    assert read(X=np.linspace(0, 1, 24), length=np.arange(24) % 5) == ["X", "length"]
    for numbers in (np.arange(24) + 1, np.arange(24) * 5 % 24):
        with pytest.raises(ValueError, match=r"'rank' looks like row numbers.*'feature_rank'"):
            read(rank=numbers)
        assert read(feature_rank=numbers) == ["feature_rank"]


def test_a_misspelt_column_of_the_models_is_refused():
    with pytest.raises(ValueError, match=r"'layers' would be ignored. Did you mean 'layer'"):
        read_models(pd.DataFrame({"family": ["a"], "model": "x", "layers": 2}))
