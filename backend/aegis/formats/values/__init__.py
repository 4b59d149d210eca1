"""Checks, roundings and transforms of the numbers that several formats store."""
