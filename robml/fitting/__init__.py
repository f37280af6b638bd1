"""From a table and a method to a Model: read, split, train, assess. An experiment is many such fits."""
