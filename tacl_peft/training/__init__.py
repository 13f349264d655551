"""From stages and the target to the engine's jobs, and their nodes."""
