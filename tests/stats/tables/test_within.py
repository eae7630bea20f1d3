from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from skstrf.stats import group_test


def study(n=10, a="xyz", b="uv", shape=(), seed=0):
    """Values of shape (n, a, b, ...), the same by row, and the rows' table, both shuffled."""
    rng = np.random.default_rng(seed)
    cube = rng.standard_normal((n, len(a), len(b), *shape))
    cells = pd.DataFrame(product([f"s{i}" for i in range(n)], a, b), columns=["subject", "a", "b"])
    order = rng.permutation(len(cells))
    return cube, cube.reshape(-1, *shape)[order], cells.iloc[order].reset_index(drop=True)


def run(values, **options):
    defaults = {"alternative": "two-sided", "n_permutations": 599, "random_state": 0}
    return group_test(values, **defaults | options)


def groups(*sizes):
    labels = np.repeat(list("cpq")[: len(sizes)], sizes)
    return pd.DataFrame({"subject": [f"s{i}" for i in range(sum(sizes))], "group": labels})


def anova(cube, axes):
    """F, its degrees of freedom and partial eta squared, from plain sums of squares."""
    for axis in (1, 2):
        mean = cube.mean(axis, keepdims=True)
        cube = cube - mean if axis in axes else mean
    q = np.prod([cube.shape[axis] - 1 for axis in axes])
    effect, error = len(cube) * np.sum(cube.mean(0) ** 2), np.sum((cube - cube.mean(0)) ** 2)
    return effect / error * (len(cube) - 1), q, q * (len(cube) - 1), effect / (effect + error)


def test_two_levels_are_the_paired_t():
    cube, values, cells = study()
    u, v = cube.mean(axis=1).T
    result, peer = run(values, within=cells, effect="b"), stats.ttest_rel(v, u)
    assert (result.contrast, result.dof, result.dof_numerator) == ("v - u", 9, 1)
    assert result.statistic == pytest.approx(peer.statistic)
    assert result.confidence_interval == pytest.approx(tuple(peer.confidence_interval()))
    assert result.effect_size == pytest.approx(np.mean(v - u) / np.std(v - u, ddof=1))
    assert result.pvalue == run(v, baseline=u, paired=True).pvalue
    turned = run(values, within=cells, effect=("b", "u", "v"), alternative="greater")
    assert turned.estimate == pytest.approx(np.mean(u - v))


@pytest.mark.parametrize("effect, axes", [("a", [1]), ("b", [2]), ("a:b", [1, 2])])
def test_f_is_that_of_a_repeated_measures_anova(effect, axes):
    cube, values, cells = study(n=7, b="tuvw")
    result = run(values, within=cells, effect=effect)
    found = result.statistic, result.dof_numerator, result.dof, result.effect_size
    assert found == pytest.approx(anova(cube, axes))
    null = [anova(cube * np.reshape(s, (7, 1, 1)), axes)[0] for s in product([1, -1], repeat=7)]
    assert result.pvalue == pytest.approx(np.mean(np.array(null) >= null[0] - 1e-9))
    assert result.estimate is result.confidence_interval is None


def test_groups_are_compared_by_welch():
    cube, values, cells = study(n=13, a="xy")
    change = cube[:, 1] - cube[:, 0]
    for effect, own in [
        ("group", cube.mean(axis=(1, 2))),
        ("a:group", change.mean(axis=1)),
        ("a:b:group", change[:, 1] - change[:, 0]),
    ]:
        result = run(values, within=cells, design=groups(5, 8), effect=effect)
        peer = stats.ttest_ind(own[5:], own[:5], equal_var=False)
        assert (result.statistic, result.dof) == pytest.approx((peer.statistic, peer.df))
        assert result.confidence_interval == pytest.approx(tuple(peer.confidence_interval()))
        pooled = stats.ttest_ind(own[5:], own[:5]).statistic * np.sqrt(1 / 5 + 1 / 8)
        assert result.effect_size == pytest.approx(pooled)
    main = run(values, within=cells, design=groups(5, 8), effect="a")
    assert main.estimate == pytest.approx((change[:5].mean() + change[5:].mean()) / 2)


def test_equal_groups_give_the_f_of_a_mixed_anova():
    cube, values, cells = study(n=12)
    own = (cube.mean(axis=2) - cube.mean(axis=(1, 2))[:, None]).reshape(2, 6, 3)
    means = own.mean(axis=1, keepdims=True)
    error = np.sum((own - means) ** 2) / 20
    squares = {
        "a": 12 * np.sum(means.mean(0) ** 2),
        "a:group": 6 * np.sum((means - means.mean(0)) ** 2),
    }
    for effect, explained in squares.items():
        result = run(values, within=cells, design=groups(6, 6), effect=effect)
        assert result.statistic == pytest.approx(explained / 2 / error)


def test_a_subject_who_lacks_a_cell_is_left_out():
    cube, values, cells = study()
    lost = (cells.subject == "s0") & (cells.a == "z")
    for result in (
        run(values[~lost], within=cells[~lost], effect="a"),
        run(np.where(lost, np.nan, values), within=cells, effect="a"),
    ):
        assert result.left_out == ["s0"]
        assert result.statistic == pytest.approx(anova(cube[1:], [1])[0])
    assert not run(values[~lost], within=cells[~lost], effect=("a", "x", "y")).left_out


@pytest.mark.parametrize("correction", ["cluster", "tfce", "max", "fdr"])
@pytest.mark.parametrize("effect", ["a", "a:group"])
def test_every_correction_finds_a_planted_effect(correction, effect):
    _, values, cells = study(n=16, shape=(2, 6))
    values[(cells.a == "y") & (cells.subject.str[1:].astype(int) >= 7), 0, 2:5] += 5
    values[3, 1] = np.nan
    options = {"effect": effect, "correction": correction, "adjacency": False}
    found = run(values, within=cells, design=groups(7, 9), **options).significant
    assert found[0, 2:5].all() and not found[1].any()


def test_a_tidy_table_names_its_factors():
    _, values, cells = study(shape=(2,))
    wide = cells.assign(Cz=values[:, 0], Pz=values[:, 1])
    tidy = wide.melt(list(cells), var_name="channel", value_name="score").sample(
        frac=1, random_state=1
    )
    expected = run(values, within=cells, effect="a", correction="max").statistic
    for table in (wide, tidy):
        result = run(table, within=["a", "b"], effect="a", correction="max")
        assert result.statistic[np.argsort(result.ch_names)] == pytest.approx(expected)


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda c: {"effect": None}, "effect must be"),
        (lambda c: {"effect": "a:c"}, "effect must be"),
        (lambda c: {"effect": ("a", "x", "w")}, "two of the levels"),
        (lambda c: {"alternative": "greater"}, "direction"),
        (lambda c: {"within": c[1:]}, "59 rows"),
        (lambda c: {"within": c[["subject", "a"]]}, "several rows"),
        (lambda c: {"within": c.assign(g=c.subject < "s5")}, "belongs in design"),
        (lambda c: {"within": "a"}, "must name columns"),
        (lambda c: {"design": groups(5, 5)[["group"]]}, "column 'subject'"),
    ],
)
def test_bad_designs_are_refused(change, message):
    _, values, cells = study()
    with pytest.raises(ValueError, match=message):
        run(values, **{"within": cells, "effect": "a"} | change(cells))
