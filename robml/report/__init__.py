"""A results folder → summaries, tests and figures. Nothing here fits anything."""
