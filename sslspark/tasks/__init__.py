"""What a label is, and what an answer is. `base.py` has the interface, and each task a folder."""
