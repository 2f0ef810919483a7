"""Runs bytecode."""
