"""Turns a model into arrays, and fires its redexes on them."""
