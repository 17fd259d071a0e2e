"""The search for the kernel of an approximate model."""
