"""Optimisers, a file each, and the rules that stop them."""
