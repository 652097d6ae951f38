"""A model held open in memory, so that each label spreads as it is given. Start at `held.py`.

label ─► book: check it, and write it down ─► answers: spread it nearby
                                           └► chooser: mend the uncertainty nearby
in the background: fit the model again, and start from there
save ─► fit, and publish the run. Labels go on coming, and stay in its journal
"""
