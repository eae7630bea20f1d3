"""What the command prints when a study warns or fails."""

import warnings

from skstrf._cli import _alice, main


def test_warnings_show_no_source_line_and_errors_keep_their_notes(monkeypatch, capsys):
    def run(args):
        print(warnings.formatwarning("Too few.", UserWarning, __file__, 1), end="")
        error = ValueError("No data.")
        error.add_note("This happened for S01.")
        raise error

    standard = warnings.formatwarning
    monkeypatch.setattr(_alice, "run", run)
    assert main(["alice", "--no-download"]) == 1
    out, err = capsys.readouterr()
    assert out == "skstrf alice: warning: Too few.\n"
    assert err == "skstrf alice: No data.\nThis happened for S01.\n"
    assert warnings.formatwarning is standard
