"""Closed forms in a model's params."""
