"""Running the tasks of a plan, here or on a cluster, and storing what they return."""
