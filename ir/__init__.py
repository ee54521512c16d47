"""Immutable data: networks, regions, queries, bounds and programs. No I/O and no solver."""
