"""The one list of the targets: what each is meant to reach, and what it starts from."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PARSE = "crates/nccl-parse/src"
FORMATS = f"{PARSE}/formats"
TOPOLOGY = "crates/nccl-analysis/src/topology"
SOURCE = "crates/nccl-archive/src/source"


@dataclass(frozen=True)
class Target:
    """A program in `fuzz/src/bin`. Paths are patterns, from the root of the checkout."""

    name: str
    readers: list[str]
    """The source files whose coverage is its own. Their texts make its dictionary."""
    borrowed_seeds: tuple[str, ...] = ()
    """Its seeds beside those in `fuzz/seeds/NAME`, and those that `seeds.py` makes."""
    other_readers: tuple[str, ...] = ()
    """The files among `readers` that are left to other targets."""
    most_bytes: int = 2048
    """Of an input. A run takes about as long as its input is."""

    def source_files(self) -> list[Path]:
        return sorted(set(matching(self.readers)) - set(matching(self.other_readers)))

    def seed_files(self) -> list[Path]:
        return matching([f"fuzz/seeds/{self.name}/*", *self.borrowed_seeds])


def matching(patterns: list[str] | tuple[str, ...]) -> list[Path]:
    return sorted(path for pattern in patterns for path in ROOT.glob(pattern))


TARGETS = [
    Target(
        "bundle",
        [f"{SOURCE}/bundle/*.rs", f"{SOURCE}/compression.rs", f"{SOURCE}/xz.rs"],
        # It compares a bundle with the files beside it, and a stream has none.
        other_readers=(f"{SOURCE}/bundle/beside.rs",),
        most_bytes=4096,
    ),
    Target(
        "debug_log",
        [f"{FORMATS}/log/nccl/*.rs", f"{PARSE}/record.rs"],
        other_readers=(f"{FORMATS}/log/nccl/plain.rs",),
    ),
    Target("flight_recorder", [f"{FORMATS}/flight_recorder/*.rs"]),
    Target("foreign_lines", [f"{FORMATS}/log/foreign/*.rs"], most_bytes=1024),
    Target("labels", ["crates/nccl-archive/src/labels.rs"], most_bytes=256),
    Target(
        "large_log",
        [f"{FORMATS}/log/nccl/plain.rs", f"{PARSE}/text/lines/*.rs", f"{PARSE}/jobs.rs"],
        borrowed_seeds=("fuzz/seeds/debug_log/*",),
        most_bytes=768,
    ),
    Target(
        "npkit",
        [f"{FORMATS}/npkit/*.rs"],
        borrowed_seeds=("examples/late_rank/gpu_events_rank_0_buf_0",),
        other_readers=(f"{FORMATS}/npkit/catalog.rs", f"{FORMATS}/npkit/member.rs"),
        most_bytes=512,
    ),
    Target(
        "npkit_header",
        [f"{FORMATS}/npkit/catalog.rs", f"{FORMATS}/npkit/member.rs"],
        most_bytes=768,
    ),
    Target("profiler", [f"{FORMATS}/profiler/*.rs", f"{FORMATS}/torch.rs"]),
    Target("ras", [f"{FORMATS}/ras/*.rs"]),
    Target("rccl", [f"{FORMATS}/nccl_tests/rccl_*.rs"], most_bytes=1024),
    Target("search", [f"{TOPOLOGY}/search/**/*.rs"], borrowed_seeds=("fuzz/seeds/xml/topo*",)),
    Target("secrets", [f"{PARSE}/secrets.rs", f"{PARSE}/secrets/*.rs"], most_bytes=256),
    Target("tests_json", [f"{FORMATS}/nccl_tests/json.rs", f"{PARSE}/text/json.rs"]),
    Target(
        "tests_text",
        [f"{FORMATS}/nccl_tests/*.rs", f"{PARSE}/text/prefix.rs"],
        borrowed_seeds=("examples/runs/flag_J_json.txt", "examples/runs/flag_N3_cycles.txt"),
        other_readers=(f"{FORMATS}/nccl_tests/rccl_*.rs", f"{FORMATS}/nccl_tests/json.rs"),
    ),
    Target(
        "tool_tables", [f"{FORMATS}/benchmarks/*.rs", f"{FORMATS}/smi_matrix.rs"], most_bytes=1024
    ),
    Target("wrappers", [f"{PARSE}/wrappers/*.rs", f"{PARSE}/text/log_entry.rs"], most_bytes=1024),
    Target(
        "xml",
        [
            f"{FORMATS}/xml/*.rs",
            f"{TOPOLOGY}/*.rs",
            f"{TOPOLOGY}/edit/*.rs",
            f"{TOPOLOGY}/paths/*.rs",
        ],
    ),
]
