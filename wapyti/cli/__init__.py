"""The command line. Only this package prints, exits and handles signals."""
