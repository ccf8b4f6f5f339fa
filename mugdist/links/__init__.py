"""Link prediction: the candidates, the search for the best of them, and their probabilities."""
