"""Wrapped and pasted results give the rows of the bare ones. All data here is synthetic."""

import csv
import io
import json

import pytest
from polars.testing import assert_frame_equal

import polars_nccl as pn
from tests.support import log, write

SETTING = "n1:100:100 [0] NCCL INFO NCCL_SOCKET_IFNAME set by environment to lo"
LINES = [SETTING, *log().splitlines()]
GPU = '<gpu dev="0" sm="90" rank="{}" gdr="1"{}/>'
GRAPH = '<graph id="0" pattern="4" nchannels="1">\n<channel><gpu dev="0"/></channel>\n</graph>\n'


def topology(*gpus):
    return (
        '<system version="1">\n<cpu numaid="0" arch="arm64">\n'
        '<pci busid="0000:07:00.0" class="0x030200" link_speed="16 GT/s" link_width="16">\n'
        + "\n".join(gpus or [GPU.format(0, "")])
        + "\n</pci>\n</cpu>\n</system>\n"
    )


def table(path, name):
    return pn.scan(path, name).collect()


def iso(index):
    return f"2026-01-02T03:04:{index // 2:02}.5Z"


def on_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def as_csv(header, rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows([header, *rows])
    return text.getvalue()


def docker(lines):
    for line in lines:
        yield {"log": line[:30], "stream": "stdout", "time": iso(0)}
        yield {"log": "noise\n", "stream": "stderr", "time": iso(0)}
        yield {"log": line[30:] + "\n", "stream": "stdout", "time": iso(0)}


def notebook(lines):
    output = {"output_type": "stream", "name": "stdout", "text": [f"{line}\n" for line in lines]}
    cell = {"cell_type": "code", "source": [SETTING + "0"], "outputs": [output]}
    return json.dumps({"cells": [cell], "nbformat": 4}, indent=1)


TIMED = [(iso(index), line) for index, line in enumerate(LINES)]
GOOGLE = [{"textPayload": line, "timestamp": time} for time, line in reversed(TIMED)]
LOKI = [[str(10**18 + index), line] for index, line in enumerate(LINES)][::-1]
AZURE_COLUMNS = [{"name": "TimeGenerated"}, {"name": "LogMessage"}]
WRAPPED = {
    "docker": on_lines(docker(LINES)),
    "docker below a prompt": "[me@n1 ~]$ cat a-json.log\n" + on_lines(docker(LINES)),
    "cri": "".join(
        f"{time} stdout P {line[:30]}\n{time} stderr F noise\n{time} stdout F {line[30:]}\n"
        for time, line in TIMED
    ),
    "fluent bit": on_lines({"log": line, "time": time} for time, line in TIMED),
    "notebook": notebook(LINES),
    "google": json.dumps(GOOGLE, indent=2),
    "google on lines": on_lines(GOOGLE),
    "google in a fence": f"See:\n```json\n{json.dumps(GOOGLE, indent=2)}\n```\n",
    "cloudwatch": json.dumps(
        {"events": [{"timestamp": index, "message": line} for index, line in enumerate(LINES)]}
    ),
    "insights": json.dumps(
        {
            "results": [
                [{"field": "@timestamp", "value": time}, {"field": "@message", "value": line}]
                for time, line in reversed(TIMED)
            ]
        }
    ),
    "loki": json.dumps({"data": {"result": [{"stream": {"pod": "a"}, "values": LOKI}]}}),
    "azure": json.dumps({"tables": [{"columns": AZURE_COLUMNS, "rows": TIMED}]}),
    "csv": as_csv(["@timestamp", "@message"], reversed(TIMED)),
    "csv with returns and offsets": as_csv(
        ["time", "message"],
        [(time.replace("Z", "+0100"), line) for time, line in reversed(TIMED)],
        lineterminator="\r",
    ),
    "csv with a title": "Logs\n\n"
    + as_csv(["TimeGenerated [UTC]", "LogMessage"], TIMED, delimiter=";"),
}


@pytest.mark.parametrize("name", WRAPPED)
def test_a_wrapper_gives_the_bare_rows(name, tmp_path):
    bare = write(tmp_path / "bare", "\n".join(LINES) + "\n")
    wrapped = write(tmp_path / "wrapped", WRAPPED[name])
    assert table(wrapped, "settings")["value"].to_list() == ["lo"]
    assert table(wrapped, "problems").is_empty()
    for rows in ("perf", "tests"):
        found, expected = (
            table(path, rows).drop("file", "file_id", "line", "end_line", strict=False)
            for path in (wrapped, bare)
        )
        assert_frame_equal(found, expected)


@pytest.mark.parametrize("name", ["docker", "google", "loki", "notebook"])
@pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")
def test_a_cut_wrapper_is_reported_and_gives_no_false_value(name, tmp_path):
    path = write(tmp_path / "cut", WRAPPED[name][: WRAPPED[name].rindex('"') - 25])
    assert "malformed_wrapper" in table(path, "problems")["code"]
    assert set(table(path, "settings")["value"]) <= {"lo"}


def test_an_entry_far_down_a_plain_log_is_unwrapped(tmp_path):
    entry = json.dumps({"any name": SETTING + "\n", "stream": "stdout"})
    path = write(tmp_path / "a.log", "step\n" * 500 + f"a-json.log:{entry}\n")
    assert table(path, "settings").select("line", "value").rows() == [(501, "lo")]


def test_pods_are_kept_apart(tmp_path):
    runs = zip(log().splitlines(), log(hosts=("n3", "n4")).splitlines(), strict=True)
    rows = [
        (index, pod, line)
        for index, lines in enumerate(runs)
        for pod, line in zip("ab", lines, strict=True)
    ]
    path = write(tmp_path / "a.csv", as_csv(["timestamp", "logStreamName", "message"], rows))
    assert sorted(table(path, "perf")["test"]) == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "paste",
    [
        "$ cat topo.xml\n{}$ echo '<done'\n",
        "# from <n1>\n" + "\n" * 2000 + "{}",
        "Mine:\n```xml\n{}```\n<b>Thanks</b>\n",
    ],
    ids=["prompt", "comment", "fence"],
)
def test_a_pasted_topology(paste, tmp_path):
    bare = write(tmp_path / "bare.xml", topology())
    path = write(tmp_path / "ticket.md", paste.format(topology()))
    assert_frame_equal(
        *(table(file, "topologies").drop("file", "file_id") for file in (path, bare))
    )
    assert table(path, "topo_nodes")["line"][0] == paste.split("{")[0].count("\n") + 2
    assert_frame_equal(pn.Topology.read(path).paths(), pn.Topology.read(bare).paths())


def test_a_topology_in_a_notebook(tmp_path):
    path = write(tmp_path / "a.ipynb", notebook(topology().splitlines()))
    assert table(path, "topologies")["gpu_nodes"].to_list() == [1]
    assert "GPU/0-7000" in pn.Topology.read(path).paths()["source"]


@pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")
def test_a_ticket_gives_its_log_its_graph_and_its_first_topology(tmp_path):
    blocks = [SETTING + "\n", topology(), GRAPH, topology()]
    path = write(tmp_path / "ticket.md", "".join(f"```\n{block}```\n" for block in blocks))
    assert [table(path, name).height for name in ("settings", "topologies", "graphs")] == [1, 1, 1]
    assert table(path, "problems")["code"].to_list() == ["unread_document"]
    with pytest.raises(ValueError, match="second topology"):
        pn.Topology.read(path)


@pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")
def test_a_shortened_topology_is_no_smaller_machine(tmp_path):
    path = write(tmp_path / "a.txt", "$ cat a\n" + topology(GPU.format(0, ""), "  ..."))
    assert table(path, "topologies").is_empty()
    assert table(path, "problems")["code"].to_list() == ["malformed_xml"]


def test_graphs_need_no_root(tmp_path):
    path = write(tmp_path / "a.xml", GRAPH * 2)
    assert table(path, "graphs")["channel_orders"].to_list() == [[[0]], [[0]]]
    assert table(path, "problems").is_empty()


@pytest.mark.parametrize(
    ("extras", "nodes"),
    [
        (["", ""], ["GPU/0-7000", "GPU/0-10000007000"]),
        ([' mlopart="0"', ' mlopart="1"'], ["GPU/0-7001", "GPU/0-7003"]),
    ],
)
def test_gpus_of_one_card_are_a_node_each(extras, nodes, tmp_path):
    gpus = [GPU.format(rank, extra) for rank, extra in enumerate(extras)]
    path = write(tmp_path / "a.xml", topology(*gpus))
    assert table(path, "topo_nodes").filter(kind="gpu")["node"].to_list() == nodes
    assert table(path, "topo_links")["source"].to_list() == nodes
    with pytest.raises(ValueError, match="not modelled"):
        pn.Topology.read(path).paths()
