"""A graph, its labels and a task, held together. Start at `model.py`."""
