"""An edit anywhere in a user's own code changes the digest, and running that code does not."""

import copy
import textwrap

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge

from skstrf._storage import fingerprint

HEAD = """
import functools, pathlib, threading
import numpy as np
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import KFold
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.metaestimators import available_if
"""
MEMBERS = {
    "static method": "@staticmethod\ndef sign(): return @@",
    "class method": "@classmethod\ndef sign(cls): return @@",
    "property": "@property\ndef sign(self): return @@",
    "cached property": "@functools.cached_property\ndef sign(self): return @@",
    "cached method": "@functools.cache\ndef sign(self): return @@",
    "conditional method": "@available_if(bool)\ndef sign(self): return @@",
    "partial method": "sign = functools.partialmethod(Ridge.set_params, alpha=@@)",
    "constant": "SIGN = @@",
    "private constant": "_signs = {'a': [@@]}",
    "array": "signs = np.array([@@])",
    "estimator": "inner = Ridge(@@)",
    "path": "weights = pathlib.Path('missing@@')",
    "nested class": "class Options: sign = @@",
    "default": "def predict(self, X, y=None, sign=@@): return sign",
    "keyword default": "def predict(self, X, *, sign=@@): return sign",
    "default of a static method": "@staticmethod\ndef sign(value=@@): return value",
}
USE = "class Mine(Ridge):\n def predict(self, X): return [sign for x in X]\nsetting = Mine()"
PROGRAMS = {
    name: f"class Mine(Ridge):\n{textwrap.indent(text, ' ')}\nsetting = Mine()"
    for name, text in MEMBERS.items()
} | {
    "base class": "class Base: SIGN = @@\nclass Mine(Base, Ridge): pass\nsetting = Mine()",
    "global": f"sign = @@\n{USE}",
    "helper": f"def sign(): return more() + sign()\ndef more(): return SIGNS\nSIGNS = [@@]\n{USE}",
    "closure": "def make(sign):\n class Mine(Ridge):\n  def predict(self, X): return sign\n"
    " return Mine()\nsetting = make(@@)",
    "decorator": "def flip(f): return functools.wraps(f)(lambda *a: @@ * f(*a))\n"
    "class Mine(Ridge):\n @flip\n def predict(self, X): return X\nsetting = Mine()",
    "function's global": "sign = @@\nsetting = FunctionTransformer(lambda x: sign * x)",
    "global that equals a default": "sign = @@\nsetting = lambda a=1, b=2: sign",
    "splitter": "class Mine(KFold):\n def split(self, X): yield @@\nsetting = RidgeCV(cv=Mine())",
    "class as a parameter": "class Net:\n def forward(self): return @@\nsetting = Ridge(Net)",
}


def build(program):
    namespace = {"__name__": "users_module"}
    exec(HEAD + program, namespace)
    return namespace["setting"]


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_an_edit_changes_the_digest_and_a_comment_does_not(program):
    texts = [program.replace("@@", "1"), "# A note\n" + program.replace("@@", "1")]
    first, commented, edited = (fingerprint(build(t)) for t in [*texts, program.replace("@@", "2")])
    assert first == commented != edited


class Sign:
    value = 1

    def __call__(self, x):
        return self.value * x


def test_an_edit_to_a_callable_object_counts(monkeypatch):
    before = fingerprint(Ridge(Sign()))
    monkeypatch.setattr(Sign, "value", -1)
    assert fingerprint(Ridge(Sign())) != before


def test_running_an_estimator_does_not_change_its_digest():
    estimator = build(
        "log, _CACHE, RNG = [], {}, np.random.default_rng()\n"
        "class Mine(Ridge):\n"
        " lock = threading.Lock()\n"
        " def fit(self, X, y):\n"
        "  log.append(1); _CACHE[1] = RNG.random()\n"
        "  return super().fit(X, y)\n"
        "setting = Mine.example = Mine()"
    )
    before = fingerprint(estimator)
    copy.deepcopy(clone(estimator).fit(np.eye(3), np.arange(3)))
    assert fingerprint(estimator) == before
