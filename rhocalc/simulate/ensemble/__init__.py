"""Many trajectories: ensembles and sweeps, on cores or a cluster."""
