"""The figures of Bertolini, Weeds and Weir (IWCS 2023), Tables 2 and 3."""

from typing import NamedTuple

BEST = "AttE-altern-Rh"
# The `plane_fingerprint` of a sweep on the paper's own five validation and five test splits.
PLANE_FINGERPRINT = "e9ac5f6bb07dc72f26098d682a54e4b839ffadfe187e8939de995a4b494d8623"


class Published(NamedTuple):
    accuracy: float  # percent, on PLANE's test splits
    standard_error: float
    negatives: int


PUBLISHED = {
    "RotE-kge-add": Published(50.9, 0.2, 10),
    "RefE-kge-add": Published(51.1, 0.2, 10),
    "AttE-kge-add": Published(49.8, 0.2, 10),
    "RotE-static-add": Published(53.6, 0.3, 40),
    "RotE-static-Rh": Published(54.2, 0.2, 40),
    "RotE-static-Rt": Published(50.7, 0.1, 35),
    "RotE-static-BiD": Published(47.4, 0.4, 20),
    "RefE-static-add": Published(53.3, 0.3, 20),
    "RefE-static-Rh": Published(53.4, 0.2, 20),
    "RefE-static-Rt": Published(50.9, 0.1, 40),
    "RefE-static-BiD": Published(47.7, 0.4, 35),
    "AttE-static-add": Published(51.9, 0.4, 30),
    "AttE-static-Rh": Published(53.3, 0.3, 30),
    "AttE-static-Rt": Published(51.5, 0.3, 40),
    "AttE-static-BiD": Published(47.1, 0.3, 10),
    "RotE-altern-add": Published(51.1, 0.3, 40),
    "RotE-altern-Rh": Published(51.7, 0.4, 40),
    "RotE-altern-Rt": Published(50.2, 0.0, 35),
    "RotE-altern-BiD": Published(45.2, 0.7, 15),
    "RefE-altern-add": Published(51.3, 0.5, 40),
    "RefE-altern-Rh": Published(51.6, 0.4, 40),
    "RefE-altern-Rt": Published(50.1, 0.0, 35),
    "RefE-altern-BiD": Published(45.1, 0.4, 40),
    "AttE-altern-add": Published(53.9, 0.4, 40),
    "AttE-altern-Rh": Published(56.2, 0.5, 35),
    "AttE-altern-Rt": Published(50.7, 0.1, 40),
    "AttE-altern-BiD": Published(49.1, 0.2, 35),
}
