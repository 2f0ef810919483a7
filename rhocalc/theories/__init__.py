"""Shipped theories and worked networks."""
