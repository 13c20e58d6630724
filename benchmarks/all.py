"""Run every speed benchmark, one after another."""

import subprocess
import sys

from timing import HERE, arguments

options = arguments(__doc__)
for script in sorted(HERE.glob("bench_*.py")):
    print(f"\n{script.name}", flush=True)
    flags = ["--peers", options.peers] if options.peers else []
    if options.full and script.name != "bench_models.py":  # which has one size
        flags.append("--full")
    subprocess.run([sys.executable, script, *flags], check=True)
