"""The 3D Gaussian Splatting PLY, on which the LAM, GaussianAvatars and compressed formats build too."""
