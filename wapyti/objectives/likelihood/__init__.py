"""The negative log-likelihood: a pass over the corpus that leaves its loss and its residuals."""
