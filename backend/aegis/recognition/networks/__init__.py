"""Reading networks' files, and running them in onnxruntime or torch."""
