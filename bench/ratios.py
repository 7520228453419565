"""Turns dispatch_bench's JSON, on stdin, into ratios of median CPU times."""

import json
import sys


def main() -> None:
    runs = json.load(sys.stdin)["benchmarks"]
    medians = {run["run_name"]: run for run in runs if run["aggregate_name"] == "median"}
    time = {name: run["cpu_time"] for name, run in medians.items()}
    print("Each further hook, in ns and as a multiple of hookchain's:")
    for hooks in (8, 64):
        cost = {
            name: (time[f"hooks/{name}/{hooks}"] - time[f"hooks/{name}/1"]) / (hooks - 1)
            for name in ("hookchain", "array", "diffusers", "python")
        }
        cells = (f"{name} {ns:.1f} ({ns / cost['hookchain']:.2f}x)" for name, ns in cost.items())
        print(f"  at {hooks:2} hooks: {', '.join(cells)}")
    print(f"A call with one hook: {time['hooks/hookchain/1']:.0f} ns")
    print(
        f"A 4x4 Linear in a Hooked with no hooks: {medians['linear']['hooked_over_plain'] - 1:+.2%}"
    )


if __name__ == "__main__":
    main()
