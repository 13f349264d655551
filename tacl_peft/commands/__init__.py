"""One module for each command. Only here is the whole config in view."""
