"""Any number of tags for each row. Start at `task.py`."""
