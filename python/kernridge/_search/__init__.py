"""Proposes kernels, tunes them, charges for what was tuned, and promotes the best to more rows."""
