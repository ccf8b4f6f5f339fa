"""From users' files to a dataset, and from a dataset to a stream of examples."""
