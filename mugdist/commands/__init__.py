"""The commands as typed functions, which the command line and `mugdist.api` both call."""
