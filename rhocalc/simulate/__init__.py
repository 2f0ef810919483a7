"""Runs, ensembles and stepping."""
