"""`add`: vectors for new words, trained while all that a model has stays frozen."""
