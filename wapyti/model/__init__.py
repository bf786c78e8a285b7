"""What a model holds, and Wapiti's model, dump and patch formats."""
