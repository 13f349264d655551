"""Ways to search the graph, as ask and tell. They use no torch and no files."""
