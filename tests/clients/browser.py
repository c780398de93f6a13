"""What the tests of the daemon's page share. Their arguments are its URL, and a folder for screenshots."""

import shutil
import subprocess
import sys

from playwright.sync_api import Browser, Playwright, expect

URL, SHOTS = sys.argv[1:]
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
expect.set_options(timeout=60_000)


def sh(script: str) -> str:
    return subprocess.run(["bash", "-ec", script], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def launch(playwright: Playwright) -> Browser:
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
