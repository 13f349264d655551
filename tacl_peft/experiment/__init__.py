"""`search`, `train` and `multitask`, from the request to the result. Start at `main.py`."""
