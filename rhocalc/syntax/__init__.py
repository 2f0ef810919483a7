"""From source text to a theory and a term."""
