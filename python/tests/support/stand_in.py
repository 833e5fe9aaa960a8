"""Stands in for `all_reduce_perf` on four V100s, with synthetic output.

It obeys NCCL_TOPO_FILE and the dump settings. STAND_IN makes it fail, hang or leave a child behind,
and it notes each launch in the file STAND_IN_DIARY.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

env = os.environ
native = Path(__file__).parents[3] / "examples/topologies/four_gpus.xml"
topology = Path(env.get("NCCL_TOPO_FILE", native)).read_text()
gpu_slot = ElementTree.fromstring(topology).find(".//gpu/..")
lanes = [int(link.get("count")) for link in gpu_slot.iter("nvlink")]
width = int(gpu_slot.get("link_width"))
rings = {6: (6, 20, "NVL"), 3: (6, 10, "NVL"), 4: (4, 20, "NVL"), 0: (1, width * 0.75, "PIX")}
channels, speed, kind = rings[sum(lanes)]

mode, child = env.get("STAND_IN"), None
if mode in ("hang", "orphan"):
    signal.signal(signal.SIGTERM, signal.SIG_IGN if mode == "hang" else signal.SIG_DFL)
    child = subprocess.Popen(["sleep", "600"]).pid
with open(env["STAND_IN_DIARY"], "a") as diary:
    nccl = {name: value for name, value in env.items() if "NCCL_" in name}
    print(json.dumps({"args": sys.argv[1:], "env": nccl, "pids": [os.getpid(), child]}), file=diary)

if "NCCL_TOPO_DUMP_FILE" in env:
    Path(env["NCCL_TOPO_DUMP_FILE"]).write_text(topology)
    order = "<channel>" + "".join(f'<gpu dev="{dev}"/>' for dev in range(4)) + "</channel>"
    Path(env["NCCL_GRAPH_DUMP_FILE"]).write_text(
        f'<graphs version="1"><graph id="0" pattern="4" nchannels="{channels}" '
        f'speedintra="{speed:g}" typeintra="{kind}">{order * channels}</graph></graphs>'
    )

print("# Collective test starting: all_reduce_perf\n# Using devices")
for rank in range(4):
    print(f"#  Rank {rank} Group 0 Pid 1 on n1 device {rank} [0000:1{rank}:00] Stand-in")
print("#  out-of-place  in-place\n# size count type redop root" + " time algbw busbw #wrong" * 2)
if mode == "fail":
    sys.exit("n1: Test CUDA failure common.cu:1 'no device'")
micros = round(1e6 / (channels * speed) * (9 if "NCCL_DEBUG" in env else 1), 2)
gbs = 2**26 / micros / 1e3
row = f"{2**26} {2**24} float sum -1" + f" {micros:.2f} {gbs:.2f} {gbs * 1.5:.2f} 0" * 2
if mode == "hang":
    print(row[:29], end="", flush=True)
    time.sleep(600)
print(f"{row}\n# Out of bounds values : 0 OK\n# Avg bus bandwidth : {gbs * 1.5:g}")
