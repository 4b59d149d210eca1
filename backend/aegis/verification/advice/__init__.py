"""The next step after a failure."""
