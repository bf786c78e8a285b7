"""Looking after a model and its corpus: explain, audit and info."""
