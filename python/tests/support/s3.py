"""A real S3 server, SeaweedFS."""

import json

import pyarrow.fs

from tests.support import write
from tests.support.loopback import HOST, Cloud, find_program, free_ports, launch, when_ready

KEY, SECRET = "dummy-key", "dummy-secret"
# Buckets whose names begin so take requests without a signature.
OPEN_BUCKET = "open"
IDENTITIES = [
    {
        "name": "tests",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin"],
    },
    {
        "name": "anonymous",
        "actions": [f"{action}:{OPEN_BUCKET}*" for action in ("Read", "Write", "List")],
    },
]


def options(port, **more):
    return {
        "aws_access_key_id": KEY,
        "aws_secret_access_key": SECRET,
        "aws_region": "us-east-1",
        "aws_endpoint_url": f"http://{HOST}:{port}",
        **more,
    }


def path_of(url):
    return url.partition("://")[2]


class Server(Cloud):
    bucket = "s3://test"
    options_at = staticmethod(options)

    def __init__(self, folder):
        program = find_program("weed", "SeaweedFS")
        names = [
            f"{part}.port{end}"
            for part in ("s3", "master", "volume", "filer")
            for end in ("", ".grpc")
        ]
        ports = free_ports(len(names))
        self.port = ports[0]
        self.wrong_secrets = {
            "aws_access_key_id": "wrong-key",
            "aws_secret_access_key": "wrong-secret",
        }
        config = write(folder / "s3.json", json.dumps({"identities": IDENTITIES}))
        self._command = [
            *(program, "server", f"-dir={folder}", f"-ip={HOST}", f"-ip.bind={HOST}", "-s3"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=16", "-volume.max=500"),
            *("-s3.port.iceberg=0", "-volume.minFreeSpace=0", f"-s3.config={config}"),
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
        def first_request():
            self.files.create_dir("test")
            self.files.create_dir(OPEN_BUCKET)
            self.put(self.folder(), b"ready")

        self._process = launch(self._command, {})
        when_ready(self._process, self.port, first_request)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def put(self, url, content):
        with self.files.open_output_stream(path_of(url), compression=None) as stream:
            stream.write(content.encode() if isinstance(content, str) else content)

    def everything(self, url):
        selector = pyarrow.fs.FileSelector(path_of(url), allow_not_found=True, recursive=True)
        found = [info.path for info in self.files.get_file_info(selector) if info.is_file]
        return {path: self.files.open_input_file(path).read() for path in found}
