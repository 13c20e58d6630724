"""Reports made after the fact: from tables of fills or forecasts, and from a run's own trades."""
