"""The node trees and materials that pose and render the Gaussians."""
