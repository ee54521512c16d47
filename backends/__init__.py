"""Solver-neutral programs to solvers and files."""
