"""Reshaping: the part of the default method that moves the Gaussians."""
