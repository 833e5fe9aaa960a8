import gzip
import os
import random
import warnings

import polars as pl
import pytest

import polars_nccl as pn
from tests.support import ROOT, assert_same_tables, write
from tests.support.dumps import (
    COPY,
    COPY_END,
    EPOCH,
    RING,
    RING_END,
    SEND,
    SEND_END,
    call,
    dump,
    sync,
)

pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")

NESTED = [
    *sync(0, 1000),
    (RING, 1200, 8000),
    (COPY, 1400, 100),
    (COPY_END, 1600, 100, 7),
    (RING_END, 5200, 8000),
]


def table(source, name, *columns, **options):
    return pn.scan(source, name, **options).select(columns).collect().rows()


def problems(source, **options):
    return dict(table(source, "problems", "code", "count", **options))


def since(column):
    return pl.col(column) - EPOCH


def test_events(tmp_path):
    dump(
        tmp_path / "night=1/dump", NESTED, [(SEND, EPOCH + 5, 64, 9), (SEND_END, EPOCH + 9, 64, 9)]
    )
    assert table(tmp_path, "files", "file", "kind", "night") == [
        ("night=1/dump", "npkit_dump", "1")
    ]
    assert table(tmp_path, "npkit_events", "side", "event", "phase", since("time_ns"), "clock") == [
        ("gpu", "TIME_SYNC_CPU", "sync", 0, "cpu"),
        ("gpu", "TIME_SYNC_GPU", "sync", 0, "sync"),
        ("gpu", "ALL_REDUCE_RING", "entry", 100, "sync"),
        ("gpu", "PRIM_SIMPLE_REDUCE_OR_COPY_MULTI", "entry", 200, "sync"),
        ("gpu", "PRIM_SIMPLE_REDUCE_OR_COPY_MULTI", "exit", 300, "sync"),
        ("gpu", "ALL_REDUCE_RING", "exit", 2100, "sync"),
        ("cpu", "NET_SEND", "entry", 5, "cpu"),
        ("cpu", "NET_SEND", "exit", 9, "cpu"),
    ]
    assert problems(tmp_path) == {}


def test_spans_nest_on_the_gpu_and_overlap_on_the_cpu(tmp_path):
    cpu = [(SEND, 0, 9, 1), (SEND, 2, 9, 2), (SEND_END, 4, 8, 1), (SEND_END, 6, 0, 2)]
    dump(tmp_path, NESTED, [(id_, EPOCH + ns, *rest) for id_, ns, *rest in cpu])
    columns = "position", "parent_position", "depth", "seq", "duration_ns", "rsvd", "bandwidth_gbs"
    assert table(tmp_path, "npkit_spans", *columns) == [
        (2, None, 0, 0, 2000, 0, 4.0),
        (3, 2, 1, 0, 100, 7, 1.0),
        (0, None, 0, 0, 4, 1, 2.0),
        (1, None, 0, 1, 4, 2, 0.0),
    ]


def test_events_without_a_sync_are_kept(tmp_path):
    early = [(COPY, 200), (COPY_END, 600)]
    dump(tmp_path, early + NESTED[:2])
    dump(tmp_path, early, buffer=1)
    assert table(tmp_path, "npkit_spans", "clock", since("start_ns"), "duration_ns") == [
        ("backfill", -400, 200),
        ("none", None, 200),
    ]


def test_each_kind_of_damage_is_counted(tmp_path):
    cases = {
        "zero": ([*NESTED[:3], (0, 0), *NESTED[3:]], {"npkit_zero_records": 1}, [True, False]),
        "cut": (NESTED[:-1], {"npkit_unpaired": 1}, [False]),
        "raced": (
            [*NESTED[:4], (COPY, 1500), *NESTED[4:]],
            {"npkit_shared_buffer": 1, "npkit_unpaired": 1},
            [True, True],
        ),
        "backwards": (
            [*NESTED[:3], (RING_END, 1100)],
            {"npkit_shared_buffer": 1, "npkit_unpaired": 2},
            [],
        ),
        "empty": ([], {"npkit_empty_dump": 1}, []),
    }
    for name, (rows, expected, damaged) in cases.items():
        folder = dump(tmp_path / name, rows)
        assert problems(folder) == expected, name
        assert table(folder, "npkit_spans", "damaged") == [(flag,) for flag in damaged], name
        assert len(table(folder, "npkit_events", "position")) == len(rows)


def test_full_cut_and_clockless_files(tmp_path):
    calls = [row for n in range(2**14) for row in call(n * 10**5, n * 10**5 + 500)]
    assert problems(dump(tmp_path / "full", calls)) == {"npkit_buffer_full": 1}
    folder = dump(tmp_path / "cut", calls[:80], khz=1)
    (folder / "gpu_clock_rate_rank_0").unlink()
    with (folder / "gpu_events_rank_0_buf_0").open("ab") as file:
        file.write(b"\1\2\3")
    assert problems(folder) == {"npkit_partial_record": 1, "npkit_missing_clock": 1}
    assert table(folder, "npkit_spans", "duration_ns") == [(500,)] * 20


@pytest.mark.parametrize(
    ("cpu_sync", "khz", "ids", "names"),
    [
        (0x2C, 2_000_000, [1, 2], ["SEND"]),
        (0x30, 2_000_000, [1, 2], ["COPY_SEND"]),
        (0x34, 2_000_000, [5, 6], ["ALL_REDUCE_TREE_SPLIT"]),
        (0x34, 2_000_000, [7, 8], ["COPY_SEND"]),
        (0x34, 2_000_000, [0x52, 0x53], ["MSCCL_REDUCE"]),
        (0x34, "100000.000000", [0x52, 0x53], ["ALL_GATHER_RING_SEND"]),
        (0x02, 2_000_000, [6, 22], ["EXECUTOR_PUT"]),
        (0x02, 2_000_000, [3, 4], [None]),
        (0x77, 2_000_000, [1, 2], [None]),
    ],
)
def test_the_producer_is_told_from_the_dump(tmp_path, cpu_sync, khz, ids, names):
    dump(tmp_path, [*sync(0, 10, cpu_sync), *((id_, 100 * id_) for id_ in ids)], khz=khz)
    assert table(tmp_path, "npkit_spans", "event", "clock") == [(name, "sync") for name in names]
    assert ("npkit_unknown_events" in problems(tmp_path)) == (None in names)


def test_evidence_late_in_another_file_counts(tmp_path):
    pairs = [(id_, 100 + n) for n in range(1000) for id_ in (9, 10)]
    dump(tmp_path, pairs[:2])
    dump(tmp_path, [*pairs, *sync(0, 5000, 0x2C)], buffer=1)
    assert set(table(tmp_path, "npkit_spans", "event")) == {("RECV",)}


def test_doubt_is_settled_by_a_producer_or_a_header(tmp_path):
    folder = dump(tmp_path / "dump", [(1, 100), (2, 300)])
    assert table(folder, "npkit_spans", "event_id", "event", "duration_ns") == [(1, None, 100)]
    assert "npkit_events=" in table(folder, "problems", "message")[0][0]
    assert table(folder, "npkit_spans", "event", npkit_events="msccl") == [("SEND",)]
    text = "// #define NPKIT_EVENT_OLD_ENTRY 1\r\n#define NPKIT_EVENT_MY_ENTRY 0x1\r\n"
    header = write(tmp_path / "npkit_event.h", text + "#define NPKIT_EVENT_MY_EXIT  2 /* end */")
    assert table(folder, "npkit_spans", "event", npkit_events=header) == [("MY",)]
    with pytest.raises(ValueError, match=r"no known producer \(azure-msccl, msccl,"):
        pn.scan(folder, "npkit_spans", npkit_events="nope")


@pytest.mark.parametrize("release", ["rocm-5.7.0", "rocm-6.1", "rocm-6.4", "6.4.1"])
def test_a_release_gets_the_table_in_force(tmp_path, release):
    dump(tmp_path, NESTED, khz=100_000)
    found = table(tmp_path, "npkit_spans", "event", "clock", npkit_events=f"rccl@{release}")
    assert found[0] == ("ALL_REDUCE_RING", "sync")


@pytest.mark.parametrize("release", ["rccl@rocm-4.5", "mscclpp@v0.1", "mscclpp@v0.99"])
def test_a_release_outside_the_known_is_refused(tmp_path, release):
    with pytest.raises(ValueError, match="no known producer"):
        pn.scan(dump(tmp_path, NESTED), "npkit_spans", npkit_events=release)


def test_a_table_that_does_not_fit_says_so(tmp_path):
    header = write(tmp_path / "npkit_event.h", "#define NPKIT_EVENT_MY_ENTRY 9")
    for name, rows, given, why in [
        ("synced", NESTED, "msccl", "TIME_SYNC_CPU has the id 52"),
        ("bare", [(1, 100), (2, 300)], header, "does not define the id 1"),
    ]:
        folder = dump(tmp_path / name, rows)
        [(code, message)] = table(folder, "problems", "code", "message", npkit_events=given)
        assert (code, why in message) == ("npkit_wrong_events", True)


def test_half_a_sync_names_the_missing_flag(tmp_path):
    [(code, message)] = table(
        dump(tmp_path, NESTED[:1] + NESTED[2:]), "problems", "code", "message"
    )
    assert (code, "ENABLE_NPKIT_EVENT_TIME_SYNC_GPU" in message) == ("npkit_missing_clock", True)


def test_an_id_with_two_meanings_follows_what_is_open(tmp_path):
    # In this release, 46 ends a NOP and begins a MULTI_LOAD_REDUCE_STORE.
    events = ROOT / "crates/nccl-parse/src/formats/npkit/events.tsv"
    lines = events.read_text().split("v0.6.0\n")[1]
    ids = {name: cells for name, *cells in map(str.split, lines.split("@")[0].splitlines())}
    order = [*ids["EXECUTOR_NOP"], *ids["EXECUTOR_MULTI_LOAD_REDUCE_STORE"]]
    assert order[1] == order[2]
    dump(tmp_path, [*sync(0, 10, 2), *((int(id_), 100 + n) for n, id_ in enumerate(order))])
    assert table(tmp_path, "npkit_spans", "event", npkit_events="mscclpp@0.6") == [
        ("EXECUTOR_NOP",),
        ("EXECUTOR_MULTI_LOAD_REDUCE_STORE",),
    ]


def test_calibration_files_stand_in_for_syncs(tmp_path):
    dump(
        tmp_path,
        [(RING, 125), (RING_END, 150)],
        [(SEND, 60, 1, 5), (SEND_END, 70, 1, 5)],
        khz=25000,
    )
    for name, value in {
        "gpu_cpu": EPOCH,
        "gpu_gpu": 100,
        "cpu_global": EPOCH,
        "cpu_local": 50,
    }.items():
        write(tmp_path / f"clock_calibration_{name}_rank_0", str(value))
    assert table(tmp_path, "npkit_spans", "event", since("start_ns"), "duration_ns") == [
        ("ALL_REDUCE_RING", 1000, 1000),
        ("NET_SEND", 10, 10),
    ]


def test_linked_and_compressed_files_of_a_dump(tmp_path):
    first = dump(tmp_path, NESTED) / "gpu_events_rank_0_buf_0"
    os.link(first, tmp_path / "gpu_events_rank_0_buf_1")
    (tmp_path / "gpu_events_rank_0_buf_10").symlink_to(first)
    for name in ("gpu_events_rank_0_buf_0.gz", "gpu_events_rank_0_buf_2.gz"):
        write(tmp_path / name, gzip.compress(first.read_bytes()))
    assert table(tmp_path, "npkit_spans", "buffer")[::2] == [(0,), (1,), (2,), (10,)]


def test_a_large_dump_keeps_its_order_and_equals_its_archive(tmp_path):
    calls = [row for n in range(10_000) for row in call(n * 10**5, n * 10**5 + n)]
    for buffer in range(7):
        dump(tmp_path / "dump", calls[: 40_000 - buffer], buffer=buffer)
    events = pn.scan(tmp_path / "dump", "npkit_events").collect()
    assert events.select("buffer", "position").rows() == [
        (buffer, position) for buffer in range(7) for position in range(40_000 - buffer)
    ]
    pn.ingest(tmp_path / "dump", tmp_path / "archive")
    assert_same_tables(tmp_path / "dump", tmp_path / "archive")


def test_noise_gives_a_row_for_each_record(tmp_path):
    rng = random.Random(1)
    stamps = [0, 1, 2**63 - 1, 2**64 - 1, EPOCH, EPOCH + 5, 1000, 2000]
    for buffer in range(40):
        ids = [0, 1, 2, 37, 38, 47, 48, 51, 52, rng.randrange(256)]
        rows = [
            (rng.choice(ids), rng.choice(stamps), rng.choice([0, 2**32 - 1])) for _ in range(200)
        ]
        dump(tmp_path, rows, rows, buffer=buffer)
    assert len(table(tmp_path, "npkit_events", "position")) == 40 * 400
    assert pn.scan(tmp_path, "npkit_spans").collect()["duration_ns"].min() >= 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert pn.write_trace(tmp_path, tmp_path / "trace.json") > 0


def test_summary_of_a_dump(cli, tmp_path):
    damaged = [*call(9000, 9900)[:3], (0, 0), (RING_END, 10**6, 4000)]
    dump(tmp_path, [*call(0, 1000), *call(2000, 5000), *damaged])
    [row] = cli("summary", tmp_path, "--format", "csv").csv.rows()
    assert row == pytest.approx(("gpu", "ALL_REDUCE_RING", 4000, 2, 1, 2.0, 2.9, 50.0, 8 / 3))
    assert pn.summarize(tmp_path).collect().rows() == [pytest.approx(row)]


def test_align_clock_keeps_every_nanosecond():
    frame = pl.DataFrame(
        {"ticks": [0, 10, 30, None, 2010, 5], "ns": [None, EPOCH, None, None, EPOCH + 1000, None]},
        {"ticks": pl.UInt64, "ns": pl.Int64},
    ).with_columns(writer=pl.Series([0, 0, 0, 0, 0, 1]))
    times = frame.select(pn.align_clock("ticks", "ns").over("writer") - EPOCH).to_series()
    assert times.to_list() == [-5, 0, 10, None, 1000, None]
    with pytest.raises(pl.exceptions.PolarsError, match="expects integer ticks"):
        frame.select(pn.align_clock("ticks", pl.col("ns").cast(pl.Float64)))
