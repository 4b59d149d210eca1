"""Containers, codings and checks that the format modules build on."""
