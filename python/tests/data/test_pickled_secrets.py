"""What a pickled scan of a bucket holds, and under whose name it is collected."""

import pickle

import polars as pl
import pytest

import polars_nccl as pn
from tests.support.logins import (
    ARCHIVE,
    RUNS,
    add_section,
    export,
    forget_logins,
    keys,
    take_tokens,
)
from tests.support.mock_store import serve
from tests.support.s3 import KEY, SECRET


def used_and_pickled(**how):
    scan = pn.scan([RUNS, ARCHIVE], **how)
    scan.collect()
    return pickle.dumps(scan)


@pytest.mark.parametrize("origin", ["environment", "profile", "provider"])
def test_secrets_that_nobody_passed_stay_behind(archived, monkeypatch, tmp_path, origin):
    def log_in(token):
        if origin == "environment":
            export(monkeypatch, keys(token))
        else:
            add_section("default", **keys(token))

    log_in("senders-token")
    provider = pl.CredentialProviderAWS() if origin == "provider" else "auto"
    pickled = used_and_pickled(credential_provider=provider)
    assert take_tokens(archived) == {"senders-token"}
    # The search is not in vain: settings can be read in the bytes.
    assert archived.endpoint.encode() in pickled
    for secret in [KEY, SECRET, "senders-token"]:
        assert secret.encode() not in pickled

    with serve() as other:
        forget_logins(monkeypatch, tmp_path / "receiver")
        monkeypatch.setenv("AWS_ENDPOINT_URL", other.endpoint)
        scan = pickle.loads(pickled)
        log_in("receivers-token")
        assert scan.collect().height == 4
        assert other.requests == []
    assert take_tokens(archived) == {"receivers-token"}


def test_what_was_passed_travels(archived, monkeypatch):
    for how in [
        {"storage_options": keys("passed")},
        {"credential_provider": lambda: (keys("passed"), None)},
    ]:
        assert pickle.loads(used_and_pickled(**how)).collect().height == 4
        assert take_tokens(archived) == {"passed"}


def test_a_password_in_the_environments_endpoint_stays_behind(archived, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", archived.endpoint.replace("//", "//me:hunter2@"))
    assert b"hunter2" not in used_and_pickled(storage_options=keys("passed"))
