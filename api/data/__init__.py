"""The demo network and its digits."""
