"""Gaussians, rigs and regions as plain typed data."""
