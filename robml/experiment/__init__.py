"""Config → plan → trials → stored rows."""
