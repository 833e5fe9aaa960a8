"""What the servers of the three clouds share. All of them listen on the loopback address only."""

import http.client
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
import uuid
from abc import ABC, abstractmethod
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import ROOT, need

HOST = "127.0.0.1"
TOOLS_PATH = f"{ROOT / 'build/tools/bin'}{os.pathsep}{os.environ['PATH']}"


class Cloud(ABC):
    """A bucket on a server, with a second client that shares no code with ours."""

    # The bucket's URL.
    bucket: str
    port: int
    # Options, each with a value that the server refuses.
    wrong_secrets: dict

    @abstractmethod
    def options_at(self, port, **more):
        """Storage options for this server, or for a proxy of it."""

    @abstractmethod
    def put(self, url, content): ...

    @abstractmethod
    def everything(self, url):
        """The content of each file below a URL."""

    @property
    def options(self):
        return self.options_at(self.port)

    @property
    def secrets(self):
        return [self.options[name] for name in self.wrong_secrets]

    def folder(self):
        return f"{self.bucket}/{uuid.uuid4().hex}"


def flags(options):
    return [f"--storage-option={name}={value}" for name, value in options.items()]


def find_program(name, maker):
    program = shutil.which(name, path=TOOLS_PATH)
    need(program, f"{maker}'s {name} is not on the PATH or in build/tools/bin")
    return program


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def launch(command, variables):
    quiet = subprocess.DEVNULL
    environment = os.environ | {"PATH": TOOLS_PATH} | variables
    return subprocess.Popen(command, env=environment, stdout=quiet, stderr=quiet)


def when_ready(process, port, first_request):
    for _ in range(600):
        try:
            socket.create_connection((HOST, port)).close()
            return first_request()
        except OSError:
            assert process.poll() is None, "the server has exited"
            time.sleep(0.1)
    raise TimeoutError("the server did not start")


class Listener(ThreadingHTTPServer):
    # Polars opens many connections at once, and one that finds the queue full waits a second.
    request_queue_size = 128

    def handle_error(self, request, client_address):
        # A client that was killed or has timed out is gone, which is no fault of the server.
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)


@contextmanager
def listening(handler):
    with Listener((HOST, 0), handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield listener
        finally:
            listener.shutdown()


def refusal(status, code):
    return status, [], f"<Error><Code>{code}</Code></Error>".encode()


@contextmanager
def proxy(server, meddle):
    """Passes requests on. `meddle(request, forward)` returns status, headers and body."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            length = int(self.headers.get("Content-Length", 0))
            body = self.rfile.read(length)
            if len(body) < length:
                # The client was killed, and the server would wait for the rest.
                return

            def forward(method=self.command):
                connection = http.client.HTTPConnection(HOST, server.port)
                connection.request(method, self.path, body, dict(self.headers))
                reply = connection.getresponse()
                answer = reply.status, reply.getheaders(), reply.read()
                connection.close()
                return answer

            status, headers, content = meddle(self, forward)
            self.send_response_only(status)
            for name, value in headers:
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_PUT = do_HEAD = do_POST = do_DELETE = answer

    with listening(Handler) as listener:
        yield listener.server_port
