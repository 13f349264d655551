"""The search: its loop, strategies, probes and time limit."""
