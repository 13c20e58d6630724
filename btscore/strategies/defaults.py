"""The account that the commands trade with. No imports, so that `--help` can show it."""

CASH = 100_000.0
COMMISSION = 0.0001
SLIPPAGE = 0.0001
BORROWING = 0.01
