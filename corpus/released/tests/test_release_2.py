"""The campaign that commit a4240de wrote, whose record numbers its toggles."""

import json
import shutil
from pathlib import Path

CAMPAIGN = Path(__file__).resolve().parents[1] / "2/campaign"
# Some of those numbers, with the toggles that they stood for.
NAMES = {
    0: "llama/checkpoint",
    6: "llama/adapter",
    15: "gpt2/checkpoint",
    38: "llava/input-gradients",
}


def toggles_in(counts):
    return {key[8:]: count for key, count in counts.items() if key.startswith("toggles/")}


def test_the_campaign_resumes_and_knows_by_name_which_toggles_it_has_tried(search, launcher):
    shutil.copytree(CAMPAIGN, "night")
    before = json.loads((CAMPAIGN / "campaign.json").read_text())
    status, report = search("fuzz transformers --seconds 0.2 --jobs 1 --seed 1 --out night")
    after = json.loads(Path("night/campaign.json").read_text())
    assert (status, after["format"], after["runs"], after["device"]) == (0, 2, 2, "cpu")
    old, added, now = (toggles_in(each["counts"]) for each in (before, report["stats"], after))
    assert not any(key.isdigit() for key in now)
    assert len(now.keys() - added.keys()) <= len(old) <= len(now)
    for number, name in NAMES.items():
        assert now[name] == old[str(number)]
    for file in (CAMPAIGN / "corpus").iterdir():
        assert Path("night/corpus", file.name).read_text() == file.read_text()
