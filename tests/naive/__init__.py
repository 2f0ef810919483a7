"""A second reading of the language, as slow and plain as it can be. It imports nothing from rhocalc."""

from hypothesis import HealthCheck, settings

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
