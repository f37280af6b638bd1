"""The files that robml writes: the results format, and telling its own files from a user's."""
