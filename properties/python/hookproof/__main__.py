"""The hookproof command, for Python subjects."""

import sys

from hookproof._catalogue import host


def main() -> int:
    return host(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
