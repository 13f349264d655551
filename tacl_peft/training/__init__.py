"""Training on one pool: its base, its stages and their nodes, and the run that records it."""
