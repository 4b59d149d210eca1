"""The model store, detectors, alignment and recognizers."""
