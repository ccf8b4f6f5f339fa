"""Checking that a machine or a job can run mugdist, and saying how to mend what cannot."""
