"""Time whole processes, warm and with bytecode compiled, beside the scripts that they replace."""

import compileall
import sys
from pathlib import Path

from timing import BTSCORE, HERE, arguments, best_times, process, versus

import btscore


def main() -> None:
    peers = arguments(__doc__).peers
    compileall.compile_dir(Path(btscore.__file__).parent, quiet=1)

    bare = process(sys.executable, "-c", "import click")
    ours, theirs = best_times([process(BTSCORE, "--help"), bare], 10)
    print(f"btscore --help: {ours:.3f} s; {ours / theirs:.1f} times Python's start with click")

    rivals = {"Backtrader script": process(sys.executable, HERE / "peers/backtrader_script.py")}
    if peers:
        rivals["vectorbt, 16 refits"] = process(peers, HERE / "peers/vectorbt_script.py")
    ours, *others = best_times([process(BTSCORE, "run", "bayes", "--json"), *rivals.values()], 4)
    for name, theirs in zip(rivals, others, strict=True):
        versus("btscore run bayes --json", ours, name, theirs)

    for args in (["run"], ["check", "bayes"], ["sweep"]):
        [seconds] = best_times([process(BTSCORE, *args)], 2)
        print(f"btscore {' '.join(args)}: {seconds:.2f} s")


if __name__ == "__main__":
    main()
