"""Dask collections. Nothing imports this until it is handed one."""
