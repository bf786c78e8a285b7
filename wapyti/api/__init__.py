"""The command line's workflows, for Python."""
