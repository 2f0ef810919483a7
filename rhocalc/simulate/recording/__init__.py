"""What is kept of a run besides its observables: its events, its spikes and its weights."""
