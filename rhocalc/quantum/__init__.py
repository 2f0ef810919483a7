"""The quantum reading of a model: its Hamiltonian, its jump operators and their Lindblad equation."""
