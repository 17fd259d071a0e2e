"""The search behind KernelRidgeCV."""
