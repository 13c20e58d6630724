"""Reports, their statistics, comparisons, and views for people."""
