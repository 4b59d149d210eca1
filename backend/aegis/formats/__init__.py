"""One module per file format. Nothing here imports torch."""
