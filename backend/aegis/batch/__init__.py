"""Masks and verifies a folder of avatars, here or on a cluster.

A job's process writes only into a folder of its own. Only the batch's own process moves files into place and records
results, so a job that is killed, repeated or late cannot damage the output.
"""
