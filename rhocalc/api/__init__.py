"""The classes and functions that users import."""
