"""Judging a mask: views are scored, the scores are held against criteria, and the result is a Verdict."""
