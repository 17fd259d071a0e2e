"""Exact fits and their posterior."""
