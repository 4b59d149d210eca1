"""The verdicts that a .blend keeps, and the fingerprints that tell when one is stale."""
