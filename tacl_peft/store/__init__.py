"""The files of nodes, and their upkeep."""
