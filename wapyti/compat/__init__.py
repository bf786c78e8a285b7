"""Other libraries' interfaces, so that a program switches by changing its import."""
