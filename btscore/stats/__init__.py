"""Statistics on arrays and records: no Backtrader, and no prose."""
