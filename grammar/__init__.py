"""The grammar, and highlighting for editors."""
