"""Samples and their labels, from files or by name."""

from reluproof.frontends.datasets.dataset import Dataset
from reluproof.frontends.datasets.loading import load_dataset

__all__ = ["Dataset", "load_dataset"]
