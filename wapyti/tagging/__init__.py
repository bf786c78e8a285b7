"""Labelling, as the command line and Python share it."""
