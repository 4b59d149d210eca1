"""LAM avatars and their rigs."""
