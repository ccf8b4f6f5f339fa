"""The back ends. Each computes the gradients of a batch and updates rows."""
