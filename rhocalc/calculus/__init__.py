"""Terms, congruence, substitution and printing."""
