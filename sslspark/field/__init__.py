"""The papers' field on a graph: F = K Y, for any columns of numbers Y.

`maths/methods.py` has the equations. `operator.py` is the way in: it cuts the graph once, and
solves any number of problems on it. Nothing here knows what a column stands for.
"""
