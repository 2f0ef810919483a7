"""One trajectory that a person moves by hand."""
