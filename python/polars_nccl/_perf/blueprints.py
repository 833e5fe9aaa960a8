"""Tells which topology files NCCL's search cannot tell apart, so that one search serves them all.

A *blueprint* is all that a file says, in its order, but with its bus ids, GUIDs and host hashes
numbered as they first appear. The search only asks whether two of those are equal. A shape would
not do: it leaves out the order of devices, which decides between equally good routes.
"""

import hashlib
import json
import re

import polars as pl

NODE_COLUMNS = ["kind", "node", "parent", "attributes"]
LINK_COLUMNS = ["kind", "source", "target", "count", "bandwidth_gbs"]

# The last digit of a bus id stays, since NCCL merges the functions of a card. So do short GUIDs
# and hashes, which may equal what NCCL takes for a missing one.
_IDENTIFIER = re.compile(
    r'"busid=(?P<slot>(?:0000)?[0-9a-fA-F]{4}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})(?=\.[0-9a-f]")'
    r'|"(?P<kind>PCI|GPU|NIC)/0-(?P<card>[0-9a-f]{1,8})(?=[0-9a-f]")'
    r'|"(?P<name>guid|host_hash)=0x0*(?P<serial>[1-9a-f][0-9a-f]{7,15})"'
)


def blueprint_of(nodes: pl.DataFrame, links: pl.DataFrame) -> bytes:
    """A hash, of one file's rows of `topo_nodes` and `topo_links`."""
    # Card 0 is also NCCL's name for the NICs that have no slot.
    numbers: dict[object, int] = {0: 0}

    def numbered(match: re.Match[str]) -> str:
        if match["serial"]:
            name = match["name"]
            return f"<{name} {numbers.setdefault((name, match['serial']), len(numbers))}>"
        digits = match["card"] or match["slot"].replace(":", "")
        return f"<{match['kind']} {numbers.setdefault(int(digits, 16), len(numbers))}>"

    text = json.dumps([nodes[NODE_COLUMNS].rows(), links[LINK_COLUMNS].rows()])
    return hashlib.sha256(_IDENTIFIER.sub(numbered, text).encode()).digest()
