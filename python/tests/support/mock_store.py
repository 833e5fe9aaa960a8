"""An object store in memory, on the loopback address, that notes who asks and can be slow.

Unlike SeaweedFS it keeps any key as it is, and lists times to the millisecond. It speaks enough of
S3 for an ingest, and answers Google's and Azure's downloads, which look the same.
"""

import hashlib
import hmac
import re
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote
from xml.sax.saxutils import escape

from tests.support.s3 import HOST, SECRET, options

PAGE_KEYS = 3


@dataclass
class Request:
    method: str
    key: str
    query: dict
    headers: dict
    body: bytes


class Store:
    def __init__(self, port):
        self.options = options(port)
        self.endpoint = self.options["aws_endpoint_url"]
        self.objects = {}
        self.requests = []
        # Tests replace these. `intercept` may wait, or give an answer in the store's place.
        self.intercept = lambda request: None
        self.pieces = lambda request, content: [content]

    def put(self, key, content):
        self.objects[key] = content.encode() if isinstance(content, str) else content

    def answer(self, request):
        if "list-type" in request.query:
            return 200, {}, self._listing(request.query).encode()
        if "delete" in request.query:
            keys = re.findall("<Key>(.*?)</Key>", request.body.decode())
            for key in keys:
                self.objects.pop(key, None)
            deleted = "".join(f"<Deleted><Key>{key}</Key></Deleted>" for key in keys)
            return 200, {}, f"<DeleteResult>{deleted}</DeleteResult>".encode()
        if request.method == "PUT":
            if "if-none-match" in request.headers and request.key in self.objects:
                return error(412, "PreconditionFailed")
            self.objects[request.key] = request.body
            return 200, {"ETag": '"new"'}, b""
        return self._object(request)

    def _object(self, request):
        if request.key not in self.objects:
            return error(404, "NoSuchKey")
        content = self.objects[request.key]
        tag = f'"{hashlib.sha256(content).hexdigest()}"'
        if request.headers.get("if-match", tag) != tag:
            return error(412, "PreconditionFailed")
        headers = {"ETag": tag, "Last-Modified": "Mon, 05 Jan 2026 10:00:00 GMT"}
        if "range" not in request.headers:
            return 200, headers, content
        first, last = request.headers["range"].removeprefix("bytes=").split("-")
        wanted = slice(int(first), int(last) + 1 if last else None) if first else None
        start, end, _ = (wanted or slice(-int(last), None)).indices(len(content))
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(content)}"
        return 206, headers, content[start:end]

    def _listing(self, query):
        prefix, entries = query.get("prefix", ""), {}
        for key, content in sorted(self.objects.copy().items()):
            if not key.startswith(prefix):
                continue
            name, slash, _ = key.removeprefix(prefix).partition("/")
            if slash and "delimiter" in query:
                folder = escape(f"{prefix}{name}/")
                entries[folder] = f"<CommonPrefixes><Prefix>{folder}</Prefix></CommonPrefixes>"
            else:
                entries[key] = (
                    f"<Contents><Key>{escape(key)}</Key><Size>{len(content)}</Size>"
                    "<LastModified>2026-01-05T10:00:00.250Z</LastModified></Contents>"
                )
        start = int(query.get("continuation-token", 0))
        end = start + int(query.get("max-keys", PAGE_KEYS))
        page = "".join(list(entries.values())[start:end])
        if end < len(entries):
            page += f"<NextContinuationToken>{end}</NextContinuationToken>"
        return f"<ListBucketResult>{page}</ListBucketResult>"


def error(status, code):
    return status, {}, f"<Error><Code>{code}</Code></Error>".encode()


def is_forged(request, path):
    """Whether a request has a signature of S3's version 4 that the dummy secret does not give."""
    pattern = r"Credential=[^/]+/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    signed = re.search(pattern, request.headers.get("authorization", ""))
    if signed is None:
        return False
    scope, names, signature = signed.groups()
    query = [f"{name}={quote(value, safe='')}" for name, value in sorted(request.query.items())]
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    # Only requests to S3 itself state their body's hash.
    body = request.headers.get("x-amz-content-sha256", hashlib.sha256(request.body).hexdigest())
    canonical = "\n".join([request.method, path, "&".join(query), headers, names, body])
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    text = "\n".join(["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, digest])
    key = f"AWS4{SECRET}".encode()
    for part in [*scope.split("/"), text]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() != signature


class Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        store = self.server.store
        path, _, query = self.path.partition("?")
        request = Request(
            method=self.command,
            key=unquote(path).removeprefix("/test").removeprefix("/"),
            query=dict(parse_qsl(query, keep_blank_values=True)),
            headers={name.lower(): value for name, value in self.headers.items()},
            body=self.rfile.read(int(self.headers.get("Content-Length", 0))),
        )
        store.requests.append(request)
        if is_forged(request, path):
            status, headers, content = error(403, "SignatureDoesNotMatch")
        else:
            status, headers, content = store.intercept(request) or store.answer(request)
        # A client that has timed out is gone.
        with suppress(ConnectionError):
            self.send_response_only(status)
            for name, value in {**headers, "Content-Length": len(content)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                for piece in store.pieces(request, content):
                    self.wfile.write(piece)

    do_GET = do_PUT = do_HEAD = do_POST = handle_any


def trickle(content, count, pause):
    size = len(content) // count + 1
    for start in range(0, len(content), size):
        time.sleep(pause)
        yield content[start : start + size]


@contextmanager
def serve():
    """A store with one bucket, `test`."""
    with ThreadingHTTPServer((HOST, 0), Handler) as listener:
        listener.store = Store(listener.server_port)
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield listener.store
        finally:
            listener.shutdown()
