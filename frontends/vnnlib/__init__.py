"""VNN-LIB 1.0 and 2.0 queries."""

from reluproof.frontends.vnnlib.binding import BoundQuery, bind
from reluproof.frontends.vnnlib.parser import Property, read_property

__all__ = ["BoundQuery", "Property", "bind", "read_property"]
