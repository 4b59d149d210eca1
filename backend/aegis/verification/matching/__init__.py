"""Whether a masked avatar is a copy of its original, and which rows belong together."""
