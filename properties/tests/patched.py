"""Runs hookproof commands on the installed libraries, with patches applied in memory.

Usage: patched.py [--show] LAUNCHER PATCH[,PATCH...] COMMAND...

A patch is a function of patches.py, FIELD=VALUE@LIBRARY for a dialect, or WORD@LIBRARY to flip a
word of its first rig's vocabulary. Each command is one argument, and may begin with patches of its
own: `PATCH | COMMAND`. They share one import. It prints each one's exit status and output as JSON.
With --show it prints the output as it is, and exits with the highest status.
"""

import importlib
import json
import os
import runpy
import shlex
import sys
import tempfile

import patches


def adapter_of(library):
    return getattr(importlib.import_module(f"hookproof._subjects.{library}"), library.title())


def apply(patch):
    claim, _, library = patch.partition("@")
    if not library:
        getattr(patches, patch)()
    elif "=" in claim:
        adapter_of(library).dialect |= dict([claim.split("=")])
    else:
        spelling, *_ = importlib.import_module("hookproof._rigs.catalogue").RIGS[library]
        spelling.vocabulary = {*spelling.vocabulary} ^ {claim}


def run_in_child(main, command):
    with tempfile.TemporaryFile("w+") as output:
        if (child := os.fork()) == 0:
            os.dup2(output.fileno(), 1)
            *own_patches, command = command.split(" | ")
            for patch in own_patches:
                apply(patch)
            sys.argv[1:] = shlex.split(command)
            os._exit(main())
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        output.seek(0)
        return status, output.read()


if __name__ == "__main__":
    shows = sys.argv[1] == "--show"
    launcher, common, *commands = sys.argv[1 + shows :]
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = (
        "1"  # These imports come before the command's own.
    )
    host = runpy.run_path(launcher)["main"]
    for library in ("diffusers", "accelerate", "torch"):
        if any(library in command for command in commands):
            adapter_of(library)
    for patch in filter(None, common.split(",")):
        apply(patch)
    results = [run_in_child(host, command) for command in commands]
    if shows:
        print("".join(text for _, text in results), end="")
        sys.exit(max(status for status, _ in results))
    print(json.dumps(results))
