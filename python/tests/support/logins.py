"""Made-up identities for the mock store, told apart by their session tokens."""

import os
import time
from pathlib import Path

from tests.support import write
from tests.support.s3 import KEY, SECRET

RUNS, ARCHIVE = "s3://test/runs", "s3://test/archive"


def forget_logins(monkeypatch, home):
    """Leaves no identity in the environment, and keeps clients from asking the machine for one."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("HOME", str(home))


def keys(token):
    return {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET, "aws_session_token": token}


def export(monkeypatch, settings):
    for name, value in settings.items():
        monkeypatch.setenv(name.upper(), value)


def add_section(header, **settings):
    """Adds to the AWS configuration in the home that `forget_logins` has set."""
    path = Path.home() / ".aws/config"
    lines = [f"[{header}]", *(f"{name} = {value}" for name, value in settings.items()), ""]
    write(path, (path.read_text() if path.exists() else "") + "\n".join(lines))


def take_tokens(store):
    """The session tokens of the requests since the last call."""
    tokens = {request.headers.get("x-amz-security-token") for request in store.requests}
    store.requests.clear()
    return tokens


class Numbered:
    """A provider whose every answer has a new token."""

    def __init__(self, seconds=3600):
        self.seconds = seconds
        self.calls = 0

    def __call__(self):
        self.calls += 1
        return keys(f"token-{self.calls}"), time.time() + self.seconds
