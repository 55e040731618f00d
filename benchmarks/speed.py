"""The speed table: `make bench`. Name parts to run only those: python -m benchmarks.speed service

Everything is simulated, and wall-clock times need an otherwise idle computer. All of it takes about
15 minutes, and needs `ImpactTexe` on PATH and the `bench` extra.
"""

import sys
from importlib import import_module

from benchmarks.tables import print_platform, print_table

PARTS = ("tracker", "chicane", "service", "interfaces", "history", "frames", "kick")
PEERS = ("onnxruntime-gpu", "scipy", "redis", "torch", "cheetah-accelerator", "gpsr")


def main() -> None:
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"There is no part {', '.join(unknown)}. Choose from {', '.join(PARTS)}.")
    print_platform(*PEERS)
    parts = (import_module(f"benchmarks.speed_parts.{name}") for name in sys.argv[1:] or PARTS)
    rows = (row for part in parts for row in part.rows())
    print_table("Speed", ("What", "Measured", "Beside", "Target", "Met"), rows)


if __name__ == "__main__":
    main()
