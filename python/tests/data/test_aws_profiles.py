"""Made-up AWS profiles, against a mock store that also plays the services for logins."""

import hashlib
import json
import pickle
import shlex
import subprocess
import sys
import time
from datetime import datetime, timedelta, timezone

import polars as pl
import pytest

import polars_nccl as pn
from polars_nccl._base import credentials
from tests.support import fleet, log, write
from tests.support.logins import (
    ARCHIVE,
    RUNS,
    add_section,
    export,
    keys,
    take_tokens,
)
from tests.support.mock_store import serve
from tests.support.s3 import KEY, SECRET


@pytest.fixture
def profiles(store):
    add_section("default", **keys("default"))
    for name in ["work", "other"]:
        add_section(f"profile {name}", **keys(name))


def round_trip(**how):
    """Rust ingests, and Polars reads the archive."""
    pn.ingest(RUNS, ARCHIVE, **how)
    assert pn.scan([RUNS, ARCHIVE], **how).collect().height == 4


@pytest.mark.usefixtures("profiles")
@pytest.mark.parametrize(
    ("environment", "options", "token"),
    [
        ({}, {}, "default"),
        ({"aws_profile": "work"}, {}, "work"),
        ({"aws_profile": "work"}, {"profile": "other"}, "other"),
        ({"aws_profile": "work"} | keys("inherited"), {}, "inherited"),
        (keys("inherited") | {"aws_skip_signature": "true"}, {"aws_profile": "other"}, "other"),
        ({"aws_profile": "unknown"}, keys("given"), "given"),
        ({}, keys("given") | {"profile": "work"}, "given"),
        ({"aws_profile": "work"}, {"skip_signature": True}, None),
    ],
)
def test_which_identity_counts(store, monkeypatch, environment, options, token):
    export(monkeypatch, environment)
    round_trip(storage_options=options)
    assert take_tokens(store) == {token}


@pytest.mark.usefixtures("profiles")
def test_a_containers_role_gives_way_only_to_a_named_profile(store, monkeypatch, tmp_path):
    role = {"AccessKeyId": KEY, "SecretAccessKey": SECRET, "Token": "role"}
    store.put("role", json.dumps(role | {"Expiration": "2100-01-01T00:00:00Z"}))
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{store.endpoint}/role")
    monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", str(write(tmp_path / "t", "t")))
    pn.scan(RUNS)
    assert take_tokens(store) == {None, "role"}
    monkeypatch.setenv("AWS_PROFILE", "work")
    pn.scan(RUNS)
    assert take_tokens(store) == {"work"}


@pytest.mark.usefixtures("profiles")
def test_the_command_line(store, cli, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert cli("ingest", RUNS, "--to", ARCHIVE).status == 0
    assert take_tokens(store) == {"work"}
    assert cli("summary", ARCHIVE, "--storage-option", "profile=other").status == 0
    assert take_tokens(store) == {"other"}


@pytest.mark.parametrize("way", ["option", "provider"])
def test_a_profile_brings_its_region(store, way):
    add_section("profile work", region="eu-north-1", **keys("work"))
    if way == "option":
        round_trip(storage_options={"profile": "work"})
    else:
        round_trip(credential_provider=pl.CredentialProviderAWS(profile_name="work"))
    assert all("/eu-north-1/" in request.headers["authorization"] for request in store.requests)
    assert take_tokens(store) == {"work"}


def test_a_profiles_endpoint_counts_unless_another_is_given(store, monkeypatch):
    with serve() as other:
        other.put("runs/a.log", log())
        add_section("services own", s3=f"\n  endpoint_url = {other.endpoint}")
        add_section("default", services="own", **keys("default"))
        round_trip()
        assert other.requests == []
        store.requests.clear()
        monkeypatch.delenv("AWS_ENDPOINT_URL")
        # Should the profile be passed over, this keeps the requests on the loopback address.
        monkeypatch.setenv("AWS_PROXY_URL", store.endpoint)
        monkeypatch.setenv("AWS_PROXY_EXCLUDES", "127.0.0.1")
        round_trip()
        assert store.requests == []


def credential_process(folder, seconds):
    """A command whose every answer has a new number, in both its key and its token."""
    script = f"""
        import datetime, json, pathlib
        count = pathlib.Path({str(folder / "count")!r})
        number = int(count.read_text()) + 1 if count.exists() else 1
        count.write_text(str(number))
        expiry = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(0, {seconds})
        answer = dict(Version=1, SecretAccessKey={SECRET!r}, Expiration=expiry.isoformat())
        print(json.dumps(dict(answer, AccessKeyId=f"key-{{number}}", SessionToken=str(number))))
    """
    path = write(folder / "login.py", "if True:" + script)
    return shlex.join([sys.executable, "-S", str(path)])


def test_a_credential_process_is_run_again_when_its_keys_expire(store, tmp_path):
    add_section("default", credential_process=credential_process(tmp_path, seconds=2))
    scan = pn.scan(RUNS)
    for request in store.requests:
        number = request.headers["x-amz-security-token"]
        assert f"Credential=key-{number}/" in request.headers["authorization"]
    expired = take_tokens(store)
    time.sleep(1)
    assert scan.collect().height == 2
    assert expired.isdisjoint(take_tokens(store))


def test_temporary_keys_in_a_file_are_read_again_from_the_same_profile(
    store, monkeypatch, tmp_path
):
    def save(token):
        lines = [f"{name}={value}" for name, value in keys(token).items()]
        write(tmp_path / ".aws/credentials", "\n".join(["[work]", *lines]))

    monkeypatch.setattr(credentials, "_REREAD_SECONDS", 0)
    monkeypatch.setenv("AWS_PROFILE", "work")
    save("old")
    scan = pn.scan(RUNS)
    assert take_tokens(store) == {"old"}
    save("new")
    monkeypatch.setenv("AWS_PROFILE", "other")
    scan.collect()
    assert take_tokens(store) == {"new"}


@pytest.mark.slow
def test_single_sign_on(store, monkeypatch, tmp_path):
    def sign_on(hours):
        expiry = datetime.now(timezone.utc) + timedelta(hours=hours)
        session = {"accessToken": "hunter2", "expiresAt": expiry.isoformat()}
        name = hashlib.sha1(b"lab").hexdigest()
        write(tmp_path / f".aws/sso/cache/{name}.json", json.dumps(session))

    def ingest():
        # boto3 settles on the home folder when it is imported.
        command = [sys.executable, "-m", "polars_nccl", "ingest", RUNS, "--to", ARCHIVE]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    add_section("sso-session lab", sso_start_url=store.endpoint, sso_region="us-east-1")
    add_section("profile work", sso_session="lab", sso_account_id="1", sso_role_name="reader")
    monkeypatch.setenv("AWS_PROFILE", "work")
    role = {"accessKeyId": KEY, "secretAccessKey": SECRET, "sessionToken": "signed-on"}
    role["expiration"] = int(time.time() + 3600) * 1000
    store.put("federation/credentials", json.dumps({"roleCredentials": role}))

    sign_on(hours=-1)
    refused = ingest()
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
    assert "has expired; run: aws sso login --profile work" in refused.stderr

    sign_on(hours=8)
    assert ingest().returncode == 0
    assert store.requests.pop(0).headers["x-amz-sso_bearer_token"] == "hunter2"
    assert take_tokens(store) == {"signed-on"}


def test_a_role_is_assumed_with_the_keys_of_another_profile(store):
    expiry = datetime.now(timezone.utc) + timedelta(hours=1)
    answer = f"""<AssumeRoleResponse><AssumeRoleResult><Credentials>
        <AccessKeyId>{KEY}</AccessKeyId><SecretAccessKey>{SECRET}</SecretAccessKey>
        <SessionToken>assumed</SessionToken><Expiration>{expiry.isoformat()}</Expiration>
        </Credentials></AssumeRoleResult></AssumeRoleResponse>"""
    store.intercept = lambda request: (
        (200, {}, answer.encode()) if b"Action=AssumeRole" in request.body else None
    )
    add_section("profile person", **keys("person"))
    role = "arn:aws:iam::1:role/reader"
    add_section("profile work", role_arn=role, source_profile="person", region="us-east-1")
    assert pn.scan(RUNS, storage_options={"profile": "work"}).collect().height == 2
    assert store.requests.pop(0).headers["x-amz-security-token"] == "person"
    assert take_tokens(store) == {"assumed"}


@pytest.mark.usefixtures("profiles")
def test_mistakes_give_one_message(store, cli, monkeypatch, tmp_path):
    def message(profile):
        monkeypatch.setenv("AWS_PROFILE", profile)
        outcome = cli("summary", RUNS)
        assert (outcome.status, outcome.err.count("\n")) == (2, 1), outcome.err
        assert "hunter2" not in outcome.err
        return outcome.err

    assert "no AWS profile 'wrok'; the profiles are: default, other, work" in message("wrok")
    failing = write(tmp_path / "fail.py", "raise SystemExit('locked; password=hunter2')")
    add_section("profile failing", credential_process=shlex.join([sys.executable, str(failing)]))
    refusal = "the AWS profile 'failing' could not log in: CredentialRetrievalError"
    assert refusal in message("failing")
    add_section("profile empty", region="us-east-1")
    assert "there are no credentials for s3://test" in message("empty")
    write(tmp_path / ".aws/config", "aws_secret_access_key = hunter2")
    assert "the AWS profiles cannot be read" in message("work")
    assert store.requests == []


@pytest.mark.usefixtures("profiles")
def test_without_boto3(monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(pn.InputError, match=r"no credentials .* polars-nccl\[aws\]"):
        pn.scan(RUNS)
    monkeypatch.setenv("AWS_PROFILE", "work")
    with pytest.raises(pn.MissingExtraError, match=r"profile 'work' needs boto3.*nccl\[aws\]"):
        pn.scan(RUNS)


def test_a_machine_without_a_role_is_told_how_to_log_in(store):
    store.intercept = lambda request: (404, {}, b"")
    with pytest.raises(pn.StorageError, match=r"gave no role .* polars-nccl\[aws\]"):
        pn.scan(RUNS, storage_options={"aws_metadata_endpoint": store.endpoint})


@pytest.mark.usefixtures("profiles")
def test_no_provider_means_no_profile():
    with pytest.raises(pn.InputError, match="there are no credentials"):
        pn.scan(RUNS, credential_provider=None)


def test_a_faulty_profile_is_not_in_the_way_of_local_files(store, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_PROFILE", "unknown")
    scan = pn.scan(fleet(tmp_path / "runs", 1))
    assert pickle.loads(pickle.dumps(scan)).collect().height == 2
