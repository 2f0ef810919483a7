"""Runs any term in compiled code, by making its species and reactions during the run."""
