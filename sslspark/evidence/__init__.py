"""The members: the kinds of evidence about a row, which a task blends.

`member.py` has their interface, and each member is one file. They are fitted and judged on a
bounded sample of the rows, with one fold of the labels hidden at a time.
"""
