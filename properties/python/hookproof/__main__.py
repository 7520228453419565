"""The hookproof command, for Python subjects."""

import os
import signal
import sys

from hookproof import _engine, catalogue


def main() -> int:
    # Python would only note the signal, and the engine would never see it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Each nested hook and module is a few frames, and programs may nest 512 and 64 of them.
    sys.setrecursionlimit(5000)
    return _engine.host([os.fsencode(word) for word in sys.argv[1:]], catalogue.subjects())


if __name__ == "__main__":
    sys.exit(main())
