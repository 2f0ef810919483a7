"""The records of channels, species and reactions, and the arrays that hold them."""
