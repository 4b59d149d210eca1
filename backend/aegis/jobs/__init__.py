"""What the command line and the add-on's worker both call."""
