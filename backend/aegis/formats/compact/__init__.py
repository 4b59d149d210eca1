"""The formats that round their values to save space."""
