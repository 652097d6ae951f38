"""A real value for each row. Start at `task.py`."""
