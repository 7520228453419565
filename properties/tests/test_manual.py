"""The manual's examples, as they are printed. Those in C++ and Python have tests of their own."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, pages=PAGES):
    pattern = rf"^```{language}\n(.*?)^```"
    return [text for page in pages for text in re.findall(pattern, page.read_text(), re.S | re.M)]


def test_each_program_passes_on_hookchain_or_fails_where_it_says(hookproof, launcher):
    claims = 0
    for program in blocks("hooks"):
        Path("a.hooks").write_text(program)
        claim = re.search(r"^# (Fails|Passes) on (\w+)", program, re.M)
        verdict, subject = claim.groups() if claim else ("Passes", "hookchain")
        result = hookproof("replay", "a.hooks", "--subject", subject, "--no-known")
        assert result.returncode == (verdict == "Fails"), program + result.stderr
        claims += verdict == "Fails"
    assert claims > 0


def test_the_readme_shows_a_real_report(hookproof, launcher, monkeypatch):
    [report] = blocks("text", PAGES[:1])
    monkeypatch.setenv("HOOKPROOF_COMMAND", "ci/hookproof")
    options = "--no-known --profile core --programs 100 --seed 1"
    output = hookproof("check", "diffusers", *options.split()).stdout
    # An older diffusers has the same fault.
    assert re.sub("  tested .*", "", report) in re.sub("  tested .*", "", output)


def test_each_command_runs(hookproof, launcher):
    Path("ours.py").write_text(blocks("python")[0])
    Path("known").mkdir()
    pattern = r"^(?:\w+=\S+ )?(?:ci/|build/)?hookproof (.*)"
    commands = {
        tuple(shlex.split(line, comments=True))
        for block in blocks("sh")
        for line in re.findall(pattern, block, re.M)
    }
    assert len(commands) > 4
    for command in sorted(commands):
        shortened = re.sub(r"--seconds \d+", "--seconds 0.5", shlex.join(command))
        budget = "" if "--seconds" in command else "--programs 100"
        result = hookproof(*shlex.split(f"{shortened} {budget} --profile core --seed 1"))
        assert result.returncode == ("--no-known" in command), (command, result.stderr)


def test_each_verb_and_option_of_the_help_is_in_the_manual(hookproof):
    manual = "".join(page.read_text() for page in PAGES)
    listing = re.split("subcommands:", hookproof("--help").stdout, flags=re.I)[1]
    verbs = re.findall(r"^ +(\w+)  +[A-Z]", listing, re.M)
    assert "check" in verbs
    for verb in verbs:
        options = set(re.findall(r"--[a-z-]+", hookproof(verb, "--help").stdout)) - {"--help"}
        assert [word for word in (f"hookproof {verb}", *options) if word not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)# ]*)#?([^) ]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
