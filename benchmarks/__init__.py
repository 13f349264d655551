"""Experiments whose results are in the docs. README.md lists them."""
