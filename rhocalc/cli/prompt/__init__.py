"""The stepper's prompt."""
