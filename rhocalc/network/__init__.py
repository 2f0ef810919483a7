"""Redexes as reactions over counted species."""
