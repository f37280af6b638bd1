"""What a learner is given: arguments, rows, streams and tuples, checked and put in order."""
