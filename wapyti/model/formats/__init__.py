"""The stored forms of a model, a file for each."""
