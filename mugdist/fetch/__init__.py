"""`fetch`: the paper's data and parser, downloaded into the layout that the job scripts expect."""
