"""Evaluates observables over many configurations at once."""
