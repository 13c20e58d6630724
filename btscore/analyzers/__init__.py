"""The Backtrader edge of scoring: a ledger of fills, and thin analyzers over it."""
