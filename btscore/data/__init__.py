"""Prices and features: the sample, files, Yahoo, and the Backtrader feed."""
