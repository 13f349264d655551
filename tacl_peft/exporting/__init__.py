"""A finished run as a stock model: its formats, their check, and the card."""
