"""The ways to score a kernel and an alpha on some rows."""
