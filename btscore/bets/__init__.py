"""From the record of a run to its bets and their scores. No Backtrader here."""
