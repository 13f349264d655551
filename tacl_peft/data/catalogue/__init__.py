"""The public tasks that have names of their own, on the Hub or in local copies."""
