"""Plain Python functions over flat arrays, run as they are or as machine code."""
