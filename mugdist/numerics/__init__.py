"""What all compiled code stands on: Numba's options and cache, and hashed randomness."""
