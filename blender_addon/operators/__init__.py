"""The operators. They are thin: client/ runs the backend and scene/ changes the data."""
