"""Writes the scoreboard's parts from the results in bench/truth/ and bench/mutation/."""

import json
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
TRUTH = """`bench/run truth` wrote this part.
**{found} of {count} bugs ({share:.0%}) were found, which is a training score.** The seed is
{seed}. In the same time a plain loop finds {loop}, and a Hypothesis machine finds {hypothesis}.

[The list](../bench/truth/bugs.toml) has bugs from the libraries' public threads, each with a
reproducer. A model chose and labelled them before any search. Each release gets one `check LIBRARY
--no-known --seconds 60 --jobs 1`, with two running at a time on 2 cores. A finding counts if it
matches the bug's [sign](../bench/truth/signs.toml), which is model-labelled too, and if it does not
fail in the same way on the release that has the fix. The time is in CPU-seconds, until the finding
was shrunk. [The two baselines](../bench/network_baselines.py) get the same networks and toggles,
and 60 CPU-seconds. Their time ends when a program fails, and has no shrinking. Their
seed is {their_seed}.

The networks were written after the list had been read, and some of their toggles and checks are
there because of it.

{table}
"""
UNREAD = """`bench/run truth` wrote this part. **{found} of {count} bugs were found.**

[The list](../bench/truth/unread.toml) says how they were drawn from the merged fixes of diffusers,
peft and accelerate, by the words in their titles. It was committed with its reproducers before the
search, which is the same as in the next part. We know of no program on the libraries' networks that
would show one of them, so none has a sign yet, and the script alone can only give zero. A model
read the first finding of each group on peft's and accelerate's networks, and of those with a LoRA
on diffusers', and recognised none.

Ten of these need a feature or a model that the libraries' own networks lack, such as prefix tuning,
hot-swapping or a modular pipeline. The other ten are outside what hookproof checks, such as
converting a file, checking arguments, or being slow. That division is model-labelled. So hookproof
finds faults in the features and models that it is given, and most fixes to these libraries concern
others.
"""
MUTATION = """`bench/run mutation` wrote this part.
**{caught} of {count} faults ({share:.0%}) were caught**, on seed {seed}.{upstream}

[The operators](../bench/mutation/faults.py) change one condition, operator or constant, or delete
one statement, in 15 files of diffusers and accelerate, which take turns. Code that only prints, or
that needs a quantisation library or several processes, gets no fault. Each fault gets one `check
LIBRARY --seconds 15 --jobs 1` with known bugs on, with two running at a time on 2 cores, and only
exit 1 counts. No fault was set aside for having no effect, though many of those that were missed
have none.

For **{located} of those {caught} ({located_share:.0%})**, the changed function was among
the three suspects of the report's first finding. The check did not have `--against`, so it knew
nothing of the change.

{files}

### The faults that were missed

{missed}
"""
UPSTREAM = """ The libraries' own hook tests catch {caught} ({share:.0%}) on the CPU,
of which hookproof misses {only}."""


def results_of(folder: str, name: str = "results") -> dict[str, Any]:
    return dict(json.loads((HERE / folder / f"{name}.json").read_text(encoding="utf-8")))


def table(heading: list[str], rows: list[list[str]]) -> str:
    return "\n".join(
        f"| {' | '.join(cells)} |" for cells in [heading, ["---"] * len(heading), *rows]
    )


def code(text: str) -> str:
    words = " ".join(text.split()).replace("|", "\\|").replace("`", "'")
    return f"`{words[:90]}{'...' * (len(words) > 90)}`"


def unread_part() -> str:
    bugs = results_of("truth", "results-unread")["bugs"]
    return UNREAD.format(found=sum(bool(bug["program"]) for bug in bugs), count=len(bugs))


def truth_part() -> str:
    results = results_of("truth")
    bugs = sorted(results["bugs"], key=lambda bug: not bug["program"])
    others = {by: results_of("truth", f"results-{by}")["bugs"] for by in ("loop", "hypothesis")}
    rows = []
    for bug in bugs:
        found = code("; ".join(bug["program"].splitlines()[1:])) if bug["program"] else "**Missed**"
        same = [next(b for b in each if b["name"] == bug["name"]) for each in others.values()]
        seconds = [f"{b['seconds']:.0f}" if b["program"] else "-" for b in (bug, *same)]
        link = f"[{bug['name']}]({bug['thread']})"
        rows.append([link, bug["has"], bug["fixed"] or "-", *seconds, found])
    count = sum(bool(bug["program"]) for bug in bugs)
    heading = ["Bug", "Release", "Fixed in", "Seconds", "The loop's", "Hypothesis's", "Finding"]
    return TRUTH.format(
        found=count,
        count=len(bugs),
        share=count / len(bugs),
        seed=results["seed"],
        their_seed=results_of("truth", "results-loop")["seed"],
        table=table(heading, rows),
        **{by: sum(bool(bug["program"]) for bug in each) for by, each in others.items()},
    )


def is_located(fault: dict[str, Any]) -> bool:
    """A suspect is like `hooks.py:HookRegistry.remove_hook`, or names a function inside that."""
    changed = f"{Path(fault['file']).name}:{fault['function']}."
    return any(f"{suspect}.".startswith(changed) for suspect in fault["suspects"])


def mutation_part() -> str:
    results = results_of("mutation")
    faults = results["faults"]
    missed = [fault for fault in faults if fault["status"] != 1]
    files = []
    for file in dict.fromkeys(fault["file"] for fault in faults):
        own = [fault for fault in faults if fault["file"] == file]
        theirs = str(sum(fault["upstream"] for fault in own)) if "upstream" in own[0] else "-"
        files.append(
            [code(file), str(len(own)), str(sum(fault["status"] == 1 for fault in own)), theirs]
        )
    misses = [
        [
            f"`{Path(f['file']).name}:{f['line']}`",
            code(f["function"]),
            code(f["before"]),
            code(f["after"]),
            str(f["status"]),
        ]
        for f in sorted(missed, key=lambda fault: (fault["file"], fault["line"]))
    ]
    upstream = ""
    if "upstream" in faults[0]:
        theirs_in_all, only = (
            sum(fault["upstream"] for fault in each) for each in (faults, missed)
        )
        upstream = UPSTREAM.format(
            caught=theirs_in_all, share=theirs_in_all / len(faults), only=only
        )
    located = sum(map(is_located, faults))
    return MUTATION.format(
        located=located,
        located_share=located / (len(faults) - len(missed)),
        caught=len(faults) - len(missed),
        count=len(faults),
        share=1 - len(missed) / len(faults),
        seed=results["seed"],
        upstream=upstream,
        files=table(["File", "Faults", "hookproof", "The library's tests"], files),
        missed=table(["Line", "Function", "Was", "Became", "Exit status"], misses),
    )
