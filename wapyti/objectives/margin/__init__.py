"""The structural hinge loss, and the two layouts of its weights."""
