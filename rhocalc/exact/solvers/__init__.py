"""Numerical methods for a continuous-time Markov chain."""
