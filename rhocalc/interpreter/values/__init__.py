"""Terms as words and heap nodes, and the operations on them."""
