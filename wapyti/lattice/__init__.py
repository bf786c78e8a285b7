"""Scores in; marginals, best path and n-best out. Knows no features or files."""
