"""Losses over the distances between mapped rows. `base.py` says what a solver may ask of one."""
