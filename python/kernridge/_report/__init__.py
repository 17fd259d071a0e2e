"""A fitted search, told to a person."""
