"""Runs hookproof commands and Python scripts in forks of a process that has imported the libraries.

Importing torch and diffusers takes seconds, and a fork takes milliseconds. Each command gets a fork
of its own, so a patch that is applied there affects no other command.

Usage: patched.py LAUNCHER                      Serves the requests of conftest.py's ForkServer.
       patched.py LAUNCHER PATCHES ARGUMENT...  Runs one command. A failing test prints such a line.

PATCHES is a list with commas between its items. Each item is one of these:

    fix_splice                  Calls that function of patches.py.
    edits=live@torch            Changes a field of the subject's dialect.
    adding-is-live@torch        Flips a word in the dialect of the subject's autograd profile.
    whole-traces-once@paddle:1  Flips a word in the dialect of the subject's compile profile.
"""

import contextlib
import ctypes
import gc
import importlib
import os
import runpy
import signal
import sys
import traceback

import patches

# The modules to import before the fork, if the name of the subject contains the key.
PRELOADED = {
    ".py:": ["torch"],
    # Without these, each worker would spend over a second on imports as it first compiles.
    "torch": [
        *("torch", "torch._dynamo", "torch._dynamo.backends.debugging", "torch.export._trace"),
        *("torch._functorch.aot_autograd", "torch._inductor.pattern_matcher"),
        *("torch._inductor.debug", "torch.distributed.tensor.experimental._func_map"),
    ],
    "accelerate": ["torch", "torch._dynamo", "accelerate"],
    "diffusers": [
        *("torch", "torch._dynamo", "diffusers.hooks"),
        "diffusers.models.transformers.transformer_flux",
        "diffusers.models.transformers.transformer_wan",
        "diffusers.pipelines.flux.pipeline_flux",
        "diffusers.pipelines.stable_diffusion.pipeline_stable_diffusion",
    ],
    **dict.fromkeys(
        ("transformers", "peft"), ("torch._dynamo", "peft", "transformers.modeling_utils")
    ),
    "hf:": ["torch._dynamo", "peft", "transformers.modeling_utils"],
    "paddle": ["paddle"],
    "corpus/networks/": [
        *("torch._dynamo", "accelerate", "peft", "transformers.models.llama.modeling_llama"),
        "diffusers.models.transformers.transformer_flux",
    ],
}
PR_SET_PDEATHSIG = 1
EXIT_COULD_NOT_START = 125


def apply(patch):
    claim, _, library = patch.partition("@")
    if not library:
        getattr(patches, patch)()
    elif "=" in claim:
        patches.change_dialect(library, *claim.split("="))
    else:
        library, _, index = library.partition(":")
        patches.flip_word(library, int(index or 0), claim)


def preload(subjects):
    for word, modules in PRELOADED.items():
        for module in modules if any(word in subject for subject in subjects) else ():
            # If the library is missing or broken, the command will say so itself.
            with contextlib.suppress(Exception):
                importlib.import_module(module)
    gc.freeze()  # Otherwise a collection in the fork would copy every page of these modules.


def run_script(file):
    """Runs a file as Python would, and returns its exit status."""
    try:
        runpy.run_path(file, run_name="__main__")
    except SystemExit as ending:
        if isinstance(ending.code, str):
            print(ending.code, file=sys.stderr)
        return ending.code if isinstance(ending.code, int) else int(ending.code is not None)
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def perform(main, paths, variables, arguments, patch_names):
    """Runs in the fork, and returns its exit status."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    folder, output, errors = paths
    os.chdir(folder)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), 1)
    os.dup2(os.open(errors, os.O_WRONLY | os.O_APPEND), 2)
    for variable in variables:
        name, is_set, value = variable.partition("=")
        if is_set:
            os.environ[name] = value
        else:
            os.environ.pop(name, None)
    for patch in patch_names:
        apply(patch)
    if arguments[0] == "--script":
        return run_script(arguments[1])
    sys.argv[1:] = arguments
    return main()


def read_word():
    word = bytearray()
    while (byte := sys.stdin.buffer.read(1)) != b"\0":
        if not byte:  # The tests have ended.
            os._exit(0)
        word += byte
    return os.fsdecode(bytes(word))


def read_words():
    return [read_word() for _ in range(int(read_word()))]


def serve(main):
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # A library may print as it is imported.
    while True:
        *request, subjects = (read_words() for _ in range(5))
        preload(subjects)
        sys.stdout.flush()
        if (child := os.fork()) == 0:
            status = EXIT_COULD_NOT_START
            try:
                answers.close()
                status = perform(main, *request)
                sys.stdout.flush()
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(status)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), file=answers, flush=True)


if __name__ == "__main__":
    launcher, *rest = sys.argv[1:]
    # The command sets these before it imports a library, and here the imports come first.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    os.environ.setdefault("GLOG_minloglevel", "2")
    command = runpy.run_path(launcher)["main"]
    if not rest:
        serve(command)
    for name in filter(None, rest[0].split(",")):
        apply(name)
    sys.argv[1:] = rest[1:]
    sys.exit(command())
