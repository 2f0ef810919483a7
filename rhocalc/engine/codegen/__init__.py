"""Turns a theory's rates and updates into one generated function."""
