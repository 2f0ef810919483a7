"""Finds the reachable configurations, and the chain over them."""
