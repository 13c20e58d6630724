"""The Bayesian strategy, bet sizing and the baselines."""
