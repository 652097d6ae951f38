"""What tags and values share: a label is a row of numbers, to estimate. Start at `task.py`."""
