"""Enumerates a model's species and reactions."""
