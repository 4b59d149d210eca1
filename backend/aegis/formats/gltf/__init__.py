"""glTF: the container, and Gaussians in KHR_gaussian_splatting."""
