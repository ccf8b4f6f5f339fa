"""A sweep's tables and figures beside the paper's. Needs only the sweep's folder, and no torch."""
