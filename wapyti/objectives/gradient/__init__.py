"""Gathering the residuals into a gradient, for only the weights that may move."""
