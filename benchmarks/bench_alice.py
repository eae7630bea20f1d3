"""One full-size simulated subject through the Alice study's whole ladder, with l1 boosting.

Needs SKSTRF_TEST_DATA, for the audio and metadata from which the stand-in is built. The study runs
as `skstrf alice` in a process of its own, from the .fif and .wav files to the report.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from _common import start, timed

ROOT = Path(__file__).resolve().parents[1]
LIMIT_MB = 2000
# Gives r of about 0.09 at the best channel, as in real recordings.
NOISE = 14


def main():
    args = start(__doc__.splitlines()[0])
    if "SKSTRF_TEST_DATA" not in os.environ:
        sys.exit("Set SKSTRF_TEST_DATA to the folder of test data.")
    pools = ("OMP", "OPENBLAS", "MKL", "NUMBA")
    env = os.environ | {f"{pool}_NUM_THREADS": str(args.threads) for pool in pools}
    with tempfile.TemporaryDirectory() as temporary:
        data, output = Path(temporary) / "data", Path(temporary) / "results"
        build = [sys.executable, "-m", "tests.datasets.alice.standin", data, "--noise", str(NOISE)]
        build += ["--seconds", "2"] * args.quick
        subprocess.run(build, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
        command = [sys.executable, "-m", "skstrf", "alice", "--subjects", "S01", "--no-download"]
        command += ["--data-home", data, "--output-dir", output]
        command += ["--tmax", "0.3", "--cv", "3"] * args.quick

        seconds, usage = timed(lambda: run(command, env))
        # Linux counts in kilobytes, macOS in bytes.
        megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        verdict = "met" if megabytes < LIMIT_MB else "MISSED"
        print(
            f"Seven models, simulated subject: {seconds:.0f} s "
            f"({usage.ru_utime + usage.ru_stime:.0f} s of CPU), peak resident memory "
            f"{megabytes:,.0f} MB (limit {LIMIT_MB:,} MB {verdict})"
        )
        print(f"The same command again, resuming: {timed(lambda: run(command, env))[0]:.0f} s")
        scores = pd.read_csv(output / "scores.csv").groupby("model", sort=False)["r"]
        print(scores.agg(mean_r="mean", best_r="max").round(3).to_string())
        peaks = pd.read_csv(output / "peaks.csv", index_col=["model", "predictor"])["latency"]
        print(
            f"Peak latencies: envelope {peaks['envelope', 'envelope']:.3f} s (planted 0.100), "
            f"words {peaks['acoustic+words', 'word']:.3f} s (planted 0.200)"
        )


def run(command, env, checkout=ROOT):
    """Run a command in a checkout, and return the resources that it alone used."""
    process = subprocess.Popen(command, cwd=checkout, env=env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"The study failed with status {process.returncode}.")
    return usage


if __name__ == "__main__":
    main()
