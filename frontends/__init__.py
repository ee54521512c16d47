"""Files and objects to IR."""
