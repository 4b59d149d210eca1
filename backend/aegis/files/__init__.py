"""Reading and writing users' files, pictures and videos."""
