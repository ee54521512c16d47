"""A fast, exact verifier for ReLU networks."""
