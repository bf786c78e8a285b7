"""Scoring predictions against gold labels, and how labels mark entities."""
