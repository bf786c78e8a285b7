"""The value and gradient of a loss over a data set."""
