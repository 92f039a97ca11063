"""The tables of `make bench`: batchfit and its peers, side by side."""
