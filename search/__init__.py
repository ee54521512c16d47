"""Decides a query."""
