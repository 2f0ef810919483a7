"""rhocalc where it is written: the language server, highlighting, and the notebook magic."""
