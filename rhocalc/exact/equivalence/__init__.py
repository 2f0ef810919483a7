"""Bisimilarity: lumping a chain, comparing two processes, and explaining how they differ."""
