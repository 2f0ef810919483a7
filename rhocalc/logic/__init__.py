"""Formulae, the one matcher, and admissibility."""
