"""The chain over configurations, and exact questions about it."""
