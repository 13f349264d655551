"""Probes: cheap estimates, from the pool alone, of what nodes are worth to the target."""
