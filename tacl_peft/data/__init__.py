"""Labelled rows: where they come from, how they are split, and how they are scored."""
