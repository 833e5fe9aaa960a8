"""Synthetic output of `nvidia-smi topo -m`."""

import pytest

import polars_nccl as pn

GOOD = (
    "\t\x1b[4mGPU0\tGPU1\tNIC0\tCPU Affinity\tNUMA Affinity\x1b[0m\n"
    "GPU0\t X \tNV12\tPIX\t0-31\t0\n"
    "GPU1\tNV12\t X \tSYS\t32-63\t1\n"
    "NIC0\tPIX\tSYS\t X \n"
    "\nNIC Legend:\n\n  NIC0: mlx5_0\n"
)
ODD = GOOD.replace("NV12", "NV10")


@pytest.mark.parametrize("text", [GOOD, GOOD.expandtabs(), GOOD.replace("\x1b", "")])
def test_cells_are_paths(tmp_path, text):
    (tmp_path / "topo.txt").write_text("root@n1:~# nvidia-smi topo -m\n" + text)
    paths = pn.scan(tmp_path, "paths").collect()
    assert paths.height == 9
    assert paths.filter(source="GPU1").select("host", "target", "path_type", "hops").rows() == [
        ("n1", "GPU0", "NV12", None),
        ("n1", "GPU1", "LOC", None),
        ("n1", "NIC0", "SYS", None),
    ]


def test_two_files_differ(tmp_path, cli):
    (tmp_path / "a.txt").write_text(GOOD)
    (tmp_path / "b.txt").write_text(ODD)
    found = cli("topo", "diff", tmp_path / "a.txt", tmp_path / "b.txt", "--format", "csv").csv
    assert found.select("item", "first", "second").rows() == [
        ("GPU0 > GPU1", "NV12", "NV10"),
        ("GPU1 > GPU0", "NV12", "NV10"),
    ]


def test_the_odd_host_is_found_among_interleaved_lines(tmp_path, cli):
    texts = {"n1": GOOD, "n2": ODD, "n3": GOOD}
    lines = [[f"{host}: {line}\n" for line in text.splitlines()] for host, text in texts.items()]
    (tmp_path / "all.txt").write_text("".join(map("".join, zip(*lines, strict=True))))
    found = cli("check", tmp_path).out
    assert "machine_differs" in found
    assert "n2" in found
    assert "n1" not in found
    groups = cli("topo", "diff", tmp_path, "--format", "csv").csv
    assert groups["machines"].to_list() == [2, 1, 1]


def test_a_cut_matrix_is_no_odd_machine(tmp_path, cli):
    for name, text in {"a": GOOD, "b": GOOD, "c": GOOD[: GOOD.index("GPU1\tNV")]}.items():
        (tmp_path / name).write_text(text)
    outcome = cli("check", tmp_path)
    assert "machine_differs" not in outcome.out
    assert "matrix" in outcome.out + outcome.err
