"""`suspects` and the report on 20,000 pair runs of 1,024 hosts, with planted faults."""

import random
from itertools import combinations
from pathlib import Path

import polars_nccl as pn
from benches.measure import seconds, side_by_side
from benches.synthetic import sweep


def name(host: int) -> str:
    return f"node{host:04}"


def plant(folder: Path) -> set[tuple[str, tuple[str, ...]]]:
    """Two sides of a fabric, three slow hosts, a host that hangs, and two slow links."""
    rng = random.Random(1)
    pairs = rng.sample(list(combinations(range(1024), 2)), 20_000)
    slow, hangs = {17, 400, 901}, 640
    faulty = {*slow, hangs}
    links = [pair for pair in pairs if min(pair) >= 256 and faulty.isdisjoint(pair)][:2]
    folder.mkdir()
    for a, b in pairs:
        gbs = 70 if (a < 256) != (b < 256) or (a, b) in links else 100
        text = sweep(rng, [name(a), name(b)], gbs if slow.isdisjoint((a, b)) else 50)
        cut = text.index("#       size") if hangs in (a, b) else None
        (folder / f"{name(a)}_{name(b)}.log").write_text(text[:cut])
    sides = [[h for h in side if h not in faulty] for side in (range(256), range(256, 1024))]
    planted = {"host": [[host] for host in faulty], "link": links, "partition": sides}
    return {(kind, tuple(map(name, hosts))) for kind, own in planted.items() for hosts in own}


def run(folder: Path) -> None:
    logs = folder / "logs"
    planted = plant(logs)
    assert {(k, tuple(h)) for k, h in pn.suspects(logs).select("kind", "hosts").rows()} == planted
    reading, ours = side_by_side(lambda: pn.scan(logs).collect(), lambda: pn.suspects(logs))
    print(
        f"suspects: {ours:.2f} s, {ours / reading:.1f} times the cost of reading ({reading:.2f} s)"
    )
    report = folder / "report.html"
    writing = seconds(lambda: pn.write_report(logs, report), 1)
    print(f"its report: {writing:.1f} s, {report.stat().st_size / 1e6:.1f} MB")
