"""VNN-LIB 1.0 and 2.0 queries."""

from reluproof.frontends.vnnlib.binding import BoundQuery, read_query

__all__ = ["BoundQuery", "read_query"]
