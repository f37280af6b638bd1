"""How rows are split and predictions are scored, and which interval is valid for each kind of split."""
