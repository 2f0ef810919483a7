"""Maps observables to cells, and evaluates them over many configurations."""
