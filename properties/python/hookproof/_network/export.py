"""Writes a network's program as a script that replays it, or as a short test for upstream."""

import json
from pathlib import Path
from typing import Any

from hookproof._network.library import Networks
from hookproof._network.short_test import short_test

TEMPLATE = "\n@@ comment = # $text\n@@ script\n$heading\n$body\n@@ main = $code\n"
REPRODUCER = """\
# Run it with python, which exits 1 if the fault is there, or with pytest.
{imports}import hookproof

PROGRAM = [
{lines}]


def test_the_program():
    subject = {subject}
    hookproof.replay("\\n".join(PROGRAM), subject, device={device!r})


if __name__ == "__main__":
    test_the_program()"""


def reproducer(given: dict[str, Any], subject: str) -> str:
    """A user's file is looked for where it was given, and then at its absolute path."""
    file, _, name = subject.rpartition(":")
    whole = f"{Path(file).resolve()}:{name}"
    return REPRODUCER.format(
        imports="import os\n\n" if file else "",
        lines="".join(f"    {line!r},\n" for line in given["text"].splitlines()),
        subject=f"{subject!r} if os.path.exists({file!r}) else {whole!r}"
        if file
        else repr(subject),
        device=given["device"],
    )


def template_for(program: str, networks: Networks, subject: str) -> tuple[str, dict[str, str]]:
    """Returns the text of an ExportTemplate, and its values."""
    given = json.loads(program)
    net = networks.nets[given["network"]]
    return TEMPLATE, {
        "code": short_test(net, given) if given["is_test"] else reproducer(given, subject)
    }
