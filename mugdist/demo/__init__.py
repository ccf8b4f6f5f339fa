"""A small made-up language, for trying the whole pipeline offline."""
