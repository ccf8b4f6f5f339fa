"""The geometry, the composition of phrases, and the saved model. Needs no DeepSpeed, Ray or MPI."""
