"""Judges witnesses and certificates, with arithmetic of its own."""
