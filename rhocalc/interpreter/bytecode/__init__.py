"""Compiles terms, patterns and declarations to the instructions that the evaluator runs."""
