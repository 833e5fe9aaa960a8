"""What is particular to Google's and Azure's stores."""

import gzip
import itertools
import pickle
import re

import pytest

import polars_nccl as pn
from polars_nccl._base.storage import Storage
from tests.support import fleet, log, two_nights
from tests.support.azurite import ACCOUNT, CONTAINER
from tests.support.gcs import TOKEN
from tests.support.loopback import HOST, flags, proxy

LONG_FORM = f"{CONTAINER}@{ACCOUNT}.dfs.core.windows.net"
DEBUG_LOG = "n1:7:7 [0] NCCL INFO NCCL version 2.21.5+cuda12.4\n"


def times(source, options):
    perf = pn.scan(source, "perf", storage_options=options).collect()
    return sorted(perf.filter(size_bytes=1024)["time_us"])


@pytest.mark.parametrize(
    "bucket",
    [
        *(f"{scheme}://{CONTAINER}" for scheme in ("azure", "adl", "abfs", "abfss")),
        f"abfss://{LONG_FORM}",
        f"az://{CONTAINER}@{ACCOUNT}.blob.core.windows.net",
    ],
)
def test_each_form_of_an_azure_url(azure, bucket):
    folder, options = azure.folder(), azure.options
    azure.put(f"{folder}/runs/a.log", log())
    if "@" in bucket:
        del options["azure_storage_account_name"]
    respelt = folder.replace(azure.bucket, bucket)
    pn.ingest(f"{respelt}/runs", f"{respelt}/archive", storage_options=options)
    assert times(f"{respelt}/archive", options) == [10.0]
    assert times(f"{folder}/archive", azure.options) == [10.0]


@pytest.mark.parametrize("text", [log(), DEBUG_LOG], ids=["results", "debug"])
def test_a_blob_is_archived_once_under_any_url(azure, text):
    runs, archive, how = azure.folder(), azure.folder(), {"storage_options": azure.options}
    azure.put(f"{runs}/a.log", text)
    assert pn.ingest(runs, archive, **how).added == 1
    assert pn.ingest(runs.replace(azure.bucket, f"abfss://{LONG_FORM}"), archive, **how).added == 0
    azure.put(f"{runs}/a.log", text + DEBUG_LOG.replace("n1", "n2"))
    assert pn.ingest(runs.replace("az:", "abfs:"), archive, **how).replaced == 1
    assert pn.ingest(archive.replace("az:", "abfs:"), archive, **how).added == 0
    assert pn.scan(archive, "files", **how).collect().height == 1


@pytest.mark.parametrize("on_a_worker", [False, True])
def test_the_account_in_a_url_gets_nothing_of_another_account(monkeypatch, on_a_worker):
    """It makes no request: the account's own endpoint is the real service."""
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "other")
    monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", f"http://{HOST}:9/other")
    monkeypatch.setenv("AZURE_STORAGE_SAS_KEY", "sig=dummy-of-other")
    monkeypatch.setenv("AZURE_STORAGE_TOKEN", "dummy")
    storage = pickle.loads(pickle.dumps(Storage({}))) if on_a_worker else Storage({})
    settings = storage.for_polars(f"abfss://{LONG_FORM}/a")["storage_options"]
    assert settings["azure_storage_endpoint"] == f"https://{ACCOUNT}.blob.core.windows.net"
    assert "other" not in str(settings)
    own = storage.for_polars("abfss://test@other.dfs.core.windows.net/a")["storage_options"]
    assert own["azure_storage_endpoint"] == f"http://{HOST}:9/other"
    assert own["azure_storage_sas_key"] == "sig=dummy-of-other"


def test_azures_emulator_switch(azure, tmp_path, monkeypatch):
    monkeypatch.setenv("AZURITE_BLOB_STORAGE_URL", f"http://{HOST}:{azure.port}")
    archive, options = azure.folder(), azure.options | {"use_emulator": True}
    del options["azure_storage_endpoint"]
    two_nights(tmp_path, archive, storage_options=options)
    assert times(archive, options) == [1.0, 2.0]


def test_an_endpoint_may_end_in_a_slash(cloud, tmp_path):
    options = {
        name: f"{value}/" if value.startswith("http://") else value
        for name, value in cloud.options.items()
    }
    archive = cloud.folder()
    pn.ingest(fleet(tmp_path, 1), archive, storage_options=options)
    assert times(archive, options) == times(archive, cloud.options) == [1.0]


def test_a_shared_access_signature(azure, tmp_path):
    archive, options = azure.folder(), azure.signed_options("rwdl")
    two_nights(tmp_path, archive, storage_options=options)
    assert pn.compact(archive, storage_options=options).merged > 0
    assert len(azure.everything(f"{archive}/perf")) == 1
    assert times(archive, azure.signed_options("r")) == [1.0, 2.0]


@pytest.mark.parametrize("rights", ["rwd", "rdl", "rwl"], ids=["list", "write", "delete"])
def test_a_signature_that_lacks_a_right(azure, tmp_path, cli, rights):
    archive, options = azure.folder(), azure.signed_options(rights)
    two_nights(tmp_path, archive, storage_options=azure.options)
    before = azure.everything(archive)
    outcome = cli("compact", archive, *flags(options))
    assert outcome.status == 2
    assert "access was denied" in outcome.err
    assert "sig=" not in outcome.err
    assert azure.everything(archive) == before


def test_a_busy_answer_within_a_batch_is_retried(azure, tmp_path):
    """Azure accepts the batch, and gives the answer to each delete in the body."""
    archive, batches = azure.folder(), itertools.count()
    two_nights(tmp_path, archive, storage_options=azure.options)

    def busy_every_other_time(request, forward):
        status, headers, content = forward()
        if request.path.endswith("comp=batch") and next(batches) % 2 == 0:
            content = re.sub(rb"HTTP/1.1 \d+", b"HTTP/1.1 503", content)
        return status, headers, content

    with proxy(azure, busy_every_other_time) as port:
        assert pn.compact(archive, storage_options=azure.options_at(port)).merged > 0
    assert len(azure.everything(f"{archive}/perf")) == 1


def test_the_folders_of_blobfuse_are_no_files(azure):
    """BlobFuse and AzCopy keep a folder as an empty blob with the folder's name."""
    runs = azure.folder()
    for name in ("", "/n1", "/n1/gpu0", "/n2/", "/n1/empty.log"):
        azure.put(f"{runs}{name}", "")
    azure.put(f"{runs}/n1/gpu0/a.log", log())
    azure.put(f"{runs}/n1/empty.log.1", log(pid=200))
    for source in (runs, f"{runs}/*"):
        files = pn.scan(source, "files", storage_options=azure.options).collect()
        assert sorted(files["file"]) == ["n1/empty.log", "n1/empty.log.1", "n1/gpu0/a.log"]


def test_a_blob_with_an_empty_name_in_its_path(azure):
    runs = azure.folder()
    azure.put(f"{runs}/a.log", log())
    azure.put(f"{runs}/n1//b.log", log(rows=[(1024, 20.0)]))
    assert times(runs, azure.signed_options("rl")) == [10.0, 20.0]
    archive = azure.folder()
    with pytest.warns(pn.ProblemWarning, match="n1//b.log"):
        pn.ingest(runs, archive, storage_options=azure.options)
    with pytest.warns(pn.ProblemWarning, match="n1//b.log"):
        assert times(archive, azure.options) == [10.0]


def assert_reads_every_page(cloud, page_limit, options_at):
    runs, pages = cloud.folder(), []
    for number in range(5):
        cloud.put(f"{runs}/R&D {number}.log", log(rows=[(1024, number + 1.0)]))

    def short_pages(request, forward):
        if "prefix=" in request.path:
            pages.append(request.path)
            request.path += f"&{page_limit}=2"
        return forward()

    with proxy(cloud, short_pages) as port:
        assert times(runs, options_at(port)) == [1.0, 2.0, 3.0, 4.0, 5.0]
    assert len(pages) == 3


def test_azures_listing_in_pages(azure):
    # A key's signature would cover the limit that the proxy adds.
    assert_reads_every_page(azure, "maxresults", lambda port: azure.signed_options("rl", port))


def test_googles_listing_in_pages(gcs):
    assert_reads_every_page(gcs, "max-keys", gcs.options_at)


def test_anonymous_requests_to_google_carry_no_identity(gcs, tmp_path, monkeypatch):
    monkeypatch.setenv("GOOGLE_BEARER_TOKEN", "dummy-foreign-token")
    archive, identities = gcs.folder(), set()

    def note(request, forward):
        identities.add(request.headers["Authorization"])
        del request.headers["Authorization"]
        request.headers["Authorization"] = f"Bearer {TOKEN}"
        return forward()

    with proxy(gcs, note) as port:
        # A client that did look for the machine's identity would ask here.
        for name in ("GCE_METADATA_HOST", "GCE_METADATA_IP"):
            monkeypatch.setenv(name, f"{HOST}:{port}")
        monkeypatch.setenv("HOME", str(tmp_path))
        options = {"google_base_url": f"http://{HOST}:{port}", "skip_signature": True}
        two_nights(tmp_path, archive, storage_options=options)
        assert times(archive, options) == [1.0, 2.0]
    assert identities == {None}


def as_google_serves_gzip(request, forward):
    """An object with `Content-Encoding: gzip` is unpacked, unless the client accepts that.

    Unpacked it has no tag, and a large one has no length in either form.
    """
    accepts_gzip = request.headers["Accept-Encoding"] == "gzip"
    del request.headers["Accept-Encoding"]
    status, headers, content = forward()
    if not request.path.endswith("log") or "?" in request.path or status != 200:
        return status, headers, content
    headers = {name.lower(): value for name, value in headers}
    headers["x-goog-stored-content-encoding"] = "gzip"
    headers["x-goog-stored-content-length"] = headers.pop("content-length")
    if accepts_gzip:
        headers["content-encoding"] = "gzip"
    else:
        del headers["etag"]
        content = gzip.decompress(content)
    return status, headers.items(), content


def test_an_object_that_google_would_unpack(gcs):
    """`gcloud storage cp --gzip-local=log` makes them."""
    runs = gcs.folder()
    gcs.put(f"{runs}/a.log", gzip.compress(log().encode()))
    with proxy(gcs, as_google_serves_gzip) as port:
        for source in (runs, f"{runs}/a.log"):
            assert times(source, gcs.options_at(port)) == [10.0]
