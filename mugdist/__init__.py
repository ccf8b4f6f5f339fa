"""Distributed training of Multi-Graph (MuG) embedding models.

The command line, its settings and the file formats are the stable interface. The modules of this
package are internal.
"""

__version__ = "0.3.0"
