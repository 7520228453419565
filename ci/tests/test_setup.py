"""The set-up on a machine with no conda of any kind, against a release server on loopback."""

import functools
import hashlib
import http.server
import platform
import re
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

CI = Path(__file__).parents[1]
VERSION = re.search(r"^version=(.*)$", (CI / "fetch-micromamba").read_text(), re.MULTILINE)[1]
ASSET = "micromamba-linux-" + {"x86_64": "64"}.get(platform.machine(), platform.machine())
TOOLS = "bash cat chmod cut dirname flock mkdir mktemp mv realpath rm sha256sum touch tr uname"
# It notes its arguments and fails, since making a real environment takes a minute and a network.
INSTALLER = b'#!/bin/sh\necho "$@" > "$HOOKPROOF_CACHE/arguments"\nexit 1\n'


@pytest.fixture
def release(tmp_path):
    folder = tmp_path / "releases" / VERSION
    folder.mkdir(parents=True)
    (folder / ASSET).write_bytes(INSTALLER)
    (folder / f"{ASSET}.sha256").write_text(hashlib.sha256(INSTALLER).hexdigest() + "\n")
    return folder


@pytest.fixture(params=["curl", "wget"])
def set_up(request, tmp_path, release):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    tools = tmp_path / "bin"
    tools.mkdir()
    for tool in [*TOOLS.split(), request.param]:
        (tools / tool).symlink_to(shutil.which(tool))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=release.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        env = {
            "PATH": str(tools),
            "HOOKPROOF_CACHE": str(tmp_path / "cache"),
            "HOOKPROOF_MICROMAMBA_URL": f"http://127.0.0.1:{server.server_port}",
        }
        command = [CI / "hookproof", "subjects"]
        yield lambda: subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
        server.shutdown()


def test_micromamba_is_fetched_and_used_with_conda_forge_only(set_up, tmp_path):
    result = set_up()
    assert (tmp_path / "cache/bin/micromamba").read_bytes() == INSTALLER
    assert "--override-channels --channel conda-forge" in (tmp_path / "cache/arguments").read_text()
    assert (result.returncode, result.stdout) == (3, "")
    assert "could not make the environment" in result.stderr
    assert not list(tmp_path.glob("cache/env-*/.complete"))


def test_an_installer_on_the_path_is_preferred(set_up, tmp_path):
    (tmp_path / "bin/conda").write_bytes(INSTALLER)
    (tmp_path / "bin/conda").chmod(0o755)
    set_up()
    assert (tmp_path / "cache/arguments").exists()
    assert not (tmp_path / "cache/bin").exists()


def test_a_download_with_the_wrong_checksum_is_never_kept(set_up, release, tmp_path):
    (release / ASSET).write_bytes(INSTALLER + b"# altered\n")
    result = set_up()
    assert result.returncode == 3
    assert "checksum" in result.stderr
    assert not list((tmp_path / "cache/bin").iterdir())


def test_a_release_without_a_checksum_is_refused(set_up, release, tmp_path):
    (release / f"{ASSET}.sha256").unlink()
    result = set_up()
    assert result.returncode == 3
    assert "could not download" in result.stderr
    assert not list((tmp_path / "cache/bin").iterdir())
