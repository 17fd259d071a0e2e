"""Model files: an .npz archive of arrays and a JSON header."""
