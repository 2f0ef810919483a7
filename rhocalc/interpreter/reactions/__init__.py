"""Makes species and reactions during a run, and fires the reactions."""
