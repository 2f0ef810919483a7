"""Keys, weights, updates and gates."""
