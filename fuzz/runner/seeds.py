"""A target's seeds. Binary ones are made here, where they can be read; all are synthetic."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator

from fuzz.runner.targets import ROOT, Target

LOG = b"n1:7:7 [0] NCCL WARN synthetic\n"
NPKIT_FILE = "d/gpu_events_rank_0_buf_0"
START_NS = 1_800_000_000_000_000_000


def seeds(target: Target) -> Iterator[bytes]:
    for path in target.seed_files():
        yield path.read_bytes()
    if target.name in MAKERS:
        yield from MAKERS[target.name]()


def pickles() -> Iterator[bytes]:
    """The dumps in JSON, as PyTorch and as Python would pickle them."""
    for path in sorted(ROOT.glob("fuzz/seeds/flight_recorder/*.json")):
        dump = json.loads(path.read_bytes())
        for entry in dump["entries"]:
            entry["process_group"] = tuple(entry.get("process_group", ()))
        yield pickle.dumps(dump, protocol=2)
        yield pickle.dumps(dump, protocol=4)
        yield pickle.dumps(dump["entries"], protocol=2)
    yield pickle.dumps({"version": "1.0", "entries": [], "pg_config": {0: [0, 1, 2]}}, protocol=2)
    yield pickle.dumps({"version": "2.4", "entries": [range(1)]}, protocol=2)


def record(event: int, stamp: int, size: int = 0) -> bytes:
    return struct.pack("<QQ", event | size << 8, stamp)


def npkit_dumps() -> Iterator[bytes]:
    """Each is a GPU's records, a CPU's, and the clock files, with `NEXT` between them."""

    def call(cpu_sync: int, gpu_sync: int, events: list[int], start: int = 1000) -> bytes:
        sync = record(cpu_sync, START_NS + start) + record(gpu_sync, 2 * start)
        stamps = range(2 * start + 10, 4 * start, 10)
        return sync + b"".join(map(record, events, stamps, [1024] * len(events)))

    proxy = record(0x2F, START_NS, 64) + record(0x30, START_NS + 900, 64)
    nccl = call(0x34, 0x33, [1, 0x25, 0x26, 2]) + call(0x34, 0x33, [1, 2], start=2_000_000)
    yield b"NEXT".join([nccl, proxy, b"1980000;1;1000000000"])
    yield b"NEXT".join([call(0x34, 0x33, [1, 1, 0, 2, 2]), proxy, b"25000.0;1;1000000"])
    yield b"NEXT".join([call(2, 1, [25, 26, 46, 65, 27, 46]), record(3, START_NS), b"1410000"])
    yield b"NEXT".join([call(0xF2, 0xF1, [0xE0, 0xE1]), b"", b"x;x;x"])
    unsynced = record(1, 5000, 8) + record(2, 6000, 8)
    calibration = f"25000;1;1000000000;{START_NS};4000;{START_NS};1000".encode()
    yield b"NEXT".join([unsynced, unsynced, calibration])


def zstd(content: bytes) -> bytes:
    """A frame of one block that is stored as it is, since Python 3.10 has no encoder."""
    last_raw_block = (len(content) << 3 | 1).to_bytes(3, "little")
    return b"\x28\xb5\x2f\xfd\0\0" + last_raw_block + content


def xz(content: bytes) -> bytes:
    """With a small dictionary, which the reader allocates in every run."""
    return lzma.compress(content, filters=[{"id": lzma.FILTER_LZMA2, "dict_size": 4096}])


def tar(files: dict[str, bytes], link_type: bytes | None = None, mtime: float = 0) -> bytes:
    stored = io.BytesIO()
    with tarfile.open(fileobj=stored, mode="w", format=tarfile.PAX_FORMAT) as bundle:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            member.mtime = mtime
            bundle.addfile(member, io.BytesIO(content))
        if link_type:
            link = tarfile.TarInfo("d/gpu_events_rank_1_buf_0")
            link.type = link_type
            link.linkname = NPKIT_FILE
            bundle.addfile(link)
        used_bytes = stored.tell()
    # Python pads a tar to 10 KiB, far beyond the two blocks that end it.
    return stored.getvalue()[: used_bytes + 2 * tarfile.BLOCKSIZE]


class Pipe(io.BytesIO):
    """A zip's writer cannot go back in this, and so gives each file's size after its bytes."""

    def seek(self, offset: int, whence: int = 0) -> int:
        raise OSError


def zip_of(files: dict[str, bytes], method: int, stored: io.BytesIO) -> bytes:
    with zipfile.ZipFile(stored, "w") as bundle:
        for name, content in files.items():
            member = zipfile.ZipInfo(name)
            member.compress_type = method
            member.extra = struct.pack("<2sHBI", b"UT", 5, 1, START_NS // 10**9)
            with bundle.open(member, "w", force_zip64=name.startswith("large")) as file:
                file.write(content)
    return stored.getvalue()


def zip_in_method(method: int, packed_log: bytes) -> bytes:
    """For the methods that Python 3.10 does not write."""
    name = b"a.log"
    sizes = struct.pack("<IIIHH", zlib.crc32(LOG), len(packed_log), len(LOG), len(name), 0)
    header = b"PK\x03\x04" + struct.pack("<HHHHH", 63, 0, method, 0, 33) + sizes
    return header + name + packed_log + b"PK\x01\x02"


def bundles() -> Iterator[bytes]:
    def gz(content: bytes) -> bytes:
        return gzip.compress(content, mtime=0)

    def bz(content: bytes) -> bytes:
        return bz2.compress(content, compresslevel=1)

    def stored_zip(files: dict[str, bytes]) -> bytes:
        return zip_of(files, zipfile.ZIP_STORED, io.BytesIO())

    for compress in (gz, zstd, xz, bz):
        yield compress(LOG) * 2
        yield compress(tar({"a.log": LOG}))
    yield xz(LOG) + bytes(4) + xz(LOG)
    yield tar({"a.log": LOG})[: -tarfile.BLOCKSIZE]
    yield tar({"a/../b.log": LOG, "._b.log": b""})
    yield tar({"a.log.gz": gz(LOG)}, mtime=1.5)
    for link_type in (tarfile.LNKTYPE, tarfile.SYMTYPE):
        yield tar({NPKIT_FILE: record(1, 5)}, link_type)
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2):
        yield zip_of({"d/": b"", "d\\a.log": LOG}, method, io.BytesIO())
        yield zip_of({"a.log": LOG, "large.log": LOG}, method, Pipe())
    yield zip_in_method(93, zstd(LOG))
    yield zip_in_method(95, xz(LOG))
    nested = stored_zip({"a.log": LOG})
    for _ in range(3):
        nested = stored_zip({"inner.zip": nested})
        yield nested


MAKERS: dict[str, Callable[[], Iterator[bytes]]] = {
    "bundle": bundles,
    "flight_recorder": pickles,
    "npkit": npkit_dumps,
}
