from unittest.mock import create_autospec

from sklearn.utils import Bunch

from skstrf import datasets
from skstrf._cli import main


def test_neuroprobe_options_reach_the_fetcher(tmp_path, monkeypatch, capsys):
    fetch = create_autospec(datasets.prefetch_neuroprobe, return_value=tmp_path)
    monkeypatch.setattr(datasets, "prefetch_neuroprobe", fetch)
    assert main(["fetch", "neuroprobe", "--tier", "nano", "--subjects", "1", "2"]) == 0
    fetch.assert_called_once_with(tier="nano", subjects=[1, 2], data_home=None)
    assert str(tmp_path) in capsys.readouterr().out


def test_ds002236_options_reach_the_fetcher(tmp_path, monkeypatch, capsys):
    fetch = create_autospec(datasets.fetch_ds002236, return_value=Bunch(folder=tmp_path))
    monkeypatch.setattr(datasets, "fetch_ds002236", fetch)
    options = ["--tasks", "AudSem", "--no-images", "--data-home", str(tmp_path)]
    assert main(["fetch", "ds002236", *options]) == 0
    fetch.assert_called_once_with(None, ["AudSem"], images=False, anatomy=False, data_home=tmp_path)
    assert str(tmp_path) in capsys.readouterr().out
