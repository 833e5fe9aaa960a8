"""A stand-in for Google Cloud Storage: an S3 server behind a proxy that translates.

Our client speaks Google's XML API, whose uploads in parts and deletes the emulators lack. That API
is S3's, but for what `translate` changes.
"""

from contextlib import contextmanager

from tests.support.loopback import HOST, Cloud, proxy, refusal
from tests.support.s3 import OPEN_BUCKET

TOKEN = "dummy-token"


def translate(request, forward):
    headers = request.headers
    if headers["Authorization"] != f"Bearer {TOKEN}":
        return refusal(401, "AuthenticationRequired")
    del headers["Authorization"]
    if request.command == "PUT":
        # Only Google's own spelling of put-if-absent may count.
        del headers["If-None-Match"]
        if headers["x-goog-if-generation-match"] == "0":
            headers["If-None-Match"] = "*"
    # S3 deletes what is not there without complaint.
    if request.command == "DELETE" and "?" not in request.path and forward("HEAD")[0] == 404:
        return refusal(404, "NoSuchKey")
    return forward()


class StandIn(Cloud):
    bucket = f"gs://{OPEN_BUCKET}"

    def __init__(self, server, port):
        self.port = port
        self.wrong_secrets = {"google_bearer_token": "wrong-token"}
        self._server = server

    def options_at(self, port, **more):
        return {"google_base_url": f"http://{HOST}:{port}", "google_bearer_token": TOKEN, **more}

    def put(self, url, content):
        self._server.put(url, content)

    def everything(self, url):
        return self._server.everything(url)


@contextmanager
def stand_in(s3_server):
    with proxy(s3_server, translate) as port:
        yield StandIn(s3_server, port)
