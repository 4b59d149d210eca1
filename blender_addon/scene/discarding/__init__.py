"""Makes a .blend safe to hand on."""
