"""Folders to hand on: a pass under an alias, with its certificate."""
