"""Whole datasets: workers, run folders and reports."""
