"""Tensor operations that record themselves as IR layers. Every network format uses them."""
