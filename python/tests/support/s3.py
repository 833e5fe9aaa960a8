"""A real S3 server on the loopback address, and stand-ins for ones that misbehave."""

import http.client
import os
import shutil
import socket
import subprocess
import threading
import time
import uuid
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow.fs

from tests.support import ROOT, need

HOST, KEY, SECRET = "127.0.0.1", "dummy-key", "dummy-secret"


def options(port, **more):
    return {
        "aws_access_key_id": KEY,
        "aws_secret_access_key": SECRET,
        "aws_region": "us-east-1",
        "aws_endpoint_url": f"http://{HOST}:{port}",
        **more,
    }


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


class Server:
    def __init__(self, folder):
        tools = f"{ROOT / 'build/tools/bin'}{os.pathsep}{os.environ['PATH']}"
        program = shutil.which("weed", path=tools)
        need(program, "SeaweedFS's weed is not on the PATH or in build/tools/bin")
        names = [
            f"{part}.port{end}"
            for part in ("s3", "master", "volume", "filer")
            for end in ("", ".grpc")
        ]
        ports = free_ports(len(names))
        self.port, self.options = ports[0], options(ports[0])
        self._command = [
            *(program, "server", f"-dir={folder}", f"-ip={HOST}", f"-ip.bind={HOST}", "-s3"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=16", "-volume.max=500"),
            *("-s3.port.iceberg=0", "-volume.minFreeSpace=0"),
            *(f"-{name}={port}" for name, port in zip(names, ports, strict=True)),
        ]
        self.files = pyarrow.fs.S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region="us-east-1",
            endpoint_override=self.options["aws_endpoint_url"],
            allow_bucket_creation=True,
        )

    def start(self):
        keys = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
        quiet = subprocess.DEVNULL
        self._process = subprocess.Popen(
            self._command, env=os.environ | keys, stdout=quiet, stderr=quiet
        )
        for _ in range(600):
            try:
                socket.create_connection((HOST, self.port)).close()
                self.files.create_dir("test")
                return self.put(f"s3://test/{uuid.uuid4().hex}", b"ready")
            except OSError:
                assert self._process.poll() is None, "the server has exited"
                time.sleep(0.1)
        raise TimeoutError("the server did not start")

    def stop(self):
        self._process.kill()
        self._process.wait()

    def folder(self):
        return f"s3://test/{uuid.uuid4().hex}"

    def put(self, url, content):
        with self.files.open_output_stream(url.removeprefix("s3://"), compression=None) as stream:
            stream.write(content.encode() if isinstance(content, str) else content)

    def everything(self, url):
        """The content of each file below a URL."""
        selector = pyarrow.fs.FileSelector(
            url.removeprefix("s3://"), allow_not_found=True, recursive=True
        )
        found = [info.path for info in self.files.get_file_info(selector) if info.is_file]
        return {path: self.files.open_input_file(path).read() for path in found}


@contextmanager
def proxy(server, meddle):
    """Passes requests on. `meddle(request, forward)` returns status, headers and body."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))

            def forward():
                connection = http.client.HTTPConnection(HOST, server.port)
                connection.request(self.command, self.path, body, dict(self.headers))
                reply = connection.getresponse()
                answer = reply.status, reply.getheaders(), reply.read()
                connection.close()
                return answer

            status, headers, content = meddle(self, forward)
            self.send_response_only(status)
            for name, value in headers:
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_PUT = do_HEAD = do_POST = do_DELETE = answer

    with ThreadingHTTPServer((HOST, 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield listener.server_port
        finally:
            listener.shutdown()
