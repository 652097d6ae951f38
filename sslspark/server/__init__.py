"""`label`: a `Session`, served to a page in the user's own browser. Start at `labelling.py`.

request ─► guard ─► app: JSON in and out ─► actions: one call of the Session each
"""
