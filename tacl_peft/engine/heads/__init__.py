"""Heads: how one starts, how it runs, and where a stock model keeps its own."""
