"""scikit-learn's estimator checks, on every public estimator."""

import importlib
import inspect
import pkgutil

import pytest
from sklearn.base import BaseEstimator
from sklearn.utils import estimator_checks, get_tags

import skstrf

from . import estimator_cases

CASES = [
    case
    for module in pkgutil.iter_modules(estimator_cases.__path__)
    for case in importlib.import_module(f"{estimator_cases.__name__}.{module.name}").CASES
]


def public_modules():
    names = [module.name for module in pkgutil.walk_packages(skstrf.__path__, "skstrf.")]
    modules = [skstrf] + [importlib.import_module(name) for name in names if "._" not in name]
    return [module for module in modules if hasattr(module, "__all__")]


def takes_tables(case):
    return get_tags(case.estimator).input_tags.two_d_array


def checks():
    for case in filter(takes_tables, CASES):
        for estimator, check in estimator_checks.estimator_checks_generator(case.estimator):
            name = getattr(check, "func", check).__name__
            reason = case.expected_failures.get(name)
            marks = [pytest.mark.xfail(reason=reason, strict=True)] if reason else []
            label = f"{type(estimator).__name__}-{name}"
            yield pytest.param(estimator, check, case.requires, id=label, marks=marks)


def test_every_public_estimator_has_a_case():
    public = [getattr(module, name) for module in public_modules() for name in module.__all__]
    estimators = {c for c in public if inspect.isclass(c) and issubclass(c, BaseEstimator)}
    assert skstrf.RidgeTRF in estimators
    assert estimators == {type(case.estimator) for case in CASES}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("estimator", "check", "requires"), list(checks()))
def test_scikit_learn_check(estimator, check, requires):
    if requires:
        pytest.importorskip(requires)
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_mixin_order,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_set_params,
        estimator_checks.check_valid_tag_types,
    ],
)
@pytest.mark.parametrize(
    "estimator",
    [case.estimator for case in CASES if not takes_tables(case)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_checks_that_need_no_data(estimator, check):
    """scikit-learn yields no checks for input that is not a table, though these apply."""
    check(type(estimator).__name__, estimator)
