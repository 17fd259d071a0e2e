"""The leading eigenpairs of a kernel matrix."""
