"""What masking knows of a face: its landmarks, its parts, its colours, and how faces differ."""
