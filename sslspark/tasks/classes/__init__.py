"""One class for each row. Start at `task.py`."""
