"""Using a trained model: the object that `mugdist.load` gives, queries from files, and export."""
