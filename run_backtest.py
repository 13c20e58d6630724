"""The same as ``btscore run``."""

import sys

from btscore.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
