"""One trajectory: the event loop, and the code that drives it."""
