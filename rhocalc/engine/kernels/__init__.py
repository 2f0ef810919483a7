"""The machine's arrays, and the compiled functions that price, draw and fire reactions."""
