"""The complex instance: jump operators and the Lindbladian."""
