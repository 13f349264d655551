"""A run's journal as it is on disk, read without the package's own decoder."""

import json
from contextlib import suppress


def read_lines(path):
    """Give each whole line of the file, as a dict."""
    lines = []
    for line in path.read_bytes().splitlines():
        with suppress(ValueError):
            lines.append(json.loads(line))
    return lines
