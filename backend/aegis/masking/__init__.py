"""The optimisers that find a mask, with their losses."""
