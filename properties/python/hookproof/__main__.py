"""The hookproof command, for Python subjects."""

import os
import sys

from hookproof._catalogue import host


def main() -> int:
    # These tell a cluster's client which Python to use, and its workers which command to run.
    os.environ["HOOKPROOF_HOST_PYTHON"] = sys.executable
    os.environ.setdefault("HOOKPROOF_PROGRAM", os.path.join(sys.prefix, "bin", "hookproof"))
    return host(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
