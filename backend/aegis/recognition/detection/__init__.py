"""Finding faces in a picture, and cropping them for a recognizer."""
