"""The catalogue of public tasks that can be loaded by name, from the Hub or a local copy."""
