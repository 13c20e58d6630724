"""Bayesian classifiers and their walk-forward forecasts. No Backtrader here."""
