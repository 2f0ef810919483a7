"""Turns parse trees into terms, formulae and declarations."""
