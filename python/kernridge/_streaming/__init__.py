"""Ridge regression on a fixed set of features, from sums over blocks of rows."""
