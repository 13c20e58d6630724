"""Time whole processes, warm and with bytecode compiled."""

import compileall
import sys
from pathlib import Path

from timing import BTSCORE, arguments, best_times, children_cpu, process

import btscore


def main() -> None:
    arguments(__doc__)
    compileall.compile_dir(Path(btscore.__file__).parent, quiet=1)

    bare = process(sys.executable, "-c", "import click")
    ours, theirs = best_times([process(BTSCORE, "--help"), bare], 10)
    print(f"btscore --help: {ours:.3f} s; {ours / theirs:.1f} times Python's start with click")

    for args in (["run"], ["check", "bayes"], ["sweep"]):
        [seconds] = best_times([process(BTSCORE, *args)], 2, children_cpu)
        print(f"btscore {' '.join(args)}: {seconds:.2f} s")

    runs = [process(BTSCORE, "run", name, "--json") for name in ("bayes-selective", "bayes")]
    selective, plain = best_times(runs, 5, children_cpu)
    print(
        f"btscore run bayes-selective --json: {selective:.2f} s, {selective / plain:.2f} of bayes"
    )


if __name__ == "__main__":
    main()
