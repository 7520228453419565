"""The manual's examples, as they are printed. A few pages have tests of their own."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
README, NETWORKS = ROOT / "README.md", ROOT / "docs/networks.md"
MANUAL = [README, *sorted((ROOT / "docs").iterdir())]
PAGES = [page for page in MANUAL if page.suffix == ".md"]
OTHER_PAGES = [
    ROOT / name
    for name in ("CONTRIBUTING.md", "CHANGELOG.md", "bench/results.md", "corpus/known/README.md")
]


def blocks(language, pages=PAGES):
    pattern = rf"^```{language}\n(.*?)^```"
    return [text for page in pages for text in re.findall(pattern, page.read_text(), re.S | re.M)]


def commands(pages=PAGES):
    """Returns the arguments of each hookproof command, in the order of the pages."""
    pattern = r"^(?:\w+=\S+ )?(?:ci/|build/)?hookproof (.*)"
    lines = re.findall(pattern, "".join(blocks("sh", pages)), re.M)
    return [tuple(shlex.split(line, comments=True)) for line in lines]


def without_versions(report):
    return re.sub(r"  tested .*|  look at .*\n( {10}.*\n)*", "", report)


def test_each_program_passes_on_hookchain_or_fails_where_it_says(hookproof, launcher):
    Path("steering.py").write_text(blocks("python", [NETWORKS])[0])
    claims = 0
    for program in blocks("hooks"):
        Path("a.hooks").write_text(program)
        claim = re.search(r"^# (Fails|Passes) on (\w+\.py:\w+|\w+)", program, re.M)
        verdict, subject = claim.groups() if claim else ("Passes", "hookchain")
        result = hookproof("replay", "a.hooks", "--subject", subject, "--no-known")
        assert result.returncode == (verdict == "Fails"), program + result.stderr
        claims += verdict == "Fails"
    assert claims > 0


def test_the_readme_shows_a_real_report(hookproof, launcher, monkeypatch):
    *_, report = blocks("text", [README])
    monkeypatch.setenv("HOOKPROOF_COMMAND", "ci/hookproof")
    options = "--no-known --profile core --programs 100 --seed 1"
    output = hookproof("check", "diffusers", *options.split()).stdout
    # An older diffusers has the same fault.
    assert without_versions(report) in without_versions(output)


@pytest.mark.parametrize("page", [README, NETWORKS], ids=lambda page: page.name)
def test_the_network_on_a_page_gives_the_table_on_that_page(hookproof, launcher, python_of, page):
    if page == README:
        python_of("MODELS")
    command = next(words for words in commands([page]) if words[1].endswith(":net"))
    Path(command[1].removesuffix(":net")).write_text(blocks("python", [page])[0])
    # These are enough for every program of either table.
    result = hookproof(*command, "--programs", "40", "--seed", "1")
    assert result.returncode == 1, result.stderr
    assert next(text for text in blocks("text", [page]) if "diagonal" in text) in result.stdout


def test_the_readmes_first_command_prints_what_it_shows(hookproof, launcher):
    result = hookproof(*commands([README])[0])
    assert (result.returncode, blocks("text", [README])[0] in result.stdout) == (1, True)


def test_the_network_in_cpp_is_part_of_the_example_that_is_built():
    example = (ROOT / "properties/examples/network_test.cpp").read_text()
    [shown] = blocks("cpp", [ROOT / "docs/networks-cpp.md"])
    assert [part for part in shown.split("\n\n") if part not in example] == []


def test_each_command_runs(hookproof, launcher):
    Path("ours.py").write_text(blocks("python", [ROOT / "docs/adapters.md"])[0])
    Path("known").mkdir()
    # A network's commands are run by the test of its table, or by test_tutorial.py.
    # Those of architectures are run by the test above, and by test_architectures.py.
    own = re.compile(r".*:net|(transformers|diffusers|torch|hf):.*")
    others = {words for words in commands() if not any(map(own.fullmatch, words))}
    assert len(others) > 4
    for command in sorted(others):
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


def test_the_manual_stays_short():
    assert sum(page.stat().st_size for page in MANUAL) <= 150_000


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)# ]*)#?([^) ]*)\)", page.read_text()):
        if path.startswith("https://"):
            continue
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
