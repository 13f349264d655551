"""The settings: their schema, and the one place where defaults are resolved."""
