"""Reads queries, and answers them on a state space."""
