"""The table of operators on numbers and truths, from which every evaluator of expressions follows."""
