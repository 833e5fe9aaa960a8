"""Machines are compared by shape, whatever their bus ids. All but the corpus is synthetic."""

import random
import re
from itertools import combinations, permutations
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

import polars_nccl as pn
from polars_nccl._data.dataset import Dataset
from polars_nccl._topo.fleet import read_tables
from polars_nccl._topo.layout_rows import Layouts, layout_of
from polars_nccl._topo.shape import shape_of
from polars_nccl._topo.twins import first_twins
from tests.support import ROOT, write

BUS_ID = r"[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-9a-f]"
# As in a DGX-1: the lanes between each two of eight GPUs.
CUBE_MESH = {(0, 1): 1, (0, 2): 1, (0, 3): 2, (1, 2): 2, (1, 3): 1, (2, 3): 2}
CUBE_MESH |= {(a + 4, b + 4): lanes for (a, b), lanes in CUBE_MESH.items()}
CUBE_MESH |= {(0, 4): 2, (1, 5): 2, (2, 6): 1, (3, 7): 1}


def pci(bus, kind, inside, width=16):
    link = f'link_speed="16.0 GT/s PCIe" link_width="{width}"'
    return f'<pci busid="0000:{bus:02x}:00.0" class="{kind}" {link}>{inside}</pci>\n'


def gpu(dev, width=16, links=""):
    element = f'<gpu dev="{dev}" sm="75" rank="{dev}" gdr="1">{links}</gpu>'
    return pci(0x11 + 16 * dev, "0x030200", element, width)


def nic(dev, speed=100_000):
    net = f'<net name="mlx5_{dev}" dev="{dev}" speed="{speed}" port="1" guid="0x{dev}" gdr="1"/>'
    return pci(0x12 + 16 * dev, "0x020700", f"<nic>{net}</nic>")


def system(devices):
    cpu = '<cpu numaid="0" arch="x86_64" vendor="GenuineIntel" familyid="6" modelid="85">'
    return f'<system version="1">{cpu}\n{"".join(devices)}</cpu></system>\n'


def switched(**changed):
    """Four switches, each with a GPU and a NIC unless `s0` to `s3` say otherwise."""
    cards = [changed.get(f"s{dev}", gpu(dev) + nic(dev)) for dev in range(4)]
    return system(pci(0x10 + 16 * dev, "0x060400", own) for dev, own in enumerate(cards))


def linked(lanes, order=range(8), others=""):
    """GPUs right below the CPU. `order` gives each its number."""
    links = dict.fromkeys(order, "")
    for ends, count in lanes.items():
        for source, target in permutations(order[end] for end in ends):
            bus = f"0000:{0x11 + 16 * target:02x}:00.0"
            links[source] += f'<nvlink target="{bus}" count="{count}" tclass="0x030200"/>'
    return system([*(gpu(dev, links=links[dev]) for dev in sorted(links)), others])


def in_domain(xml, domain):
    """The same machine, in which `GPU/0-11000` is `GPU/0-7011000` for the domain 0x70."""
    return xml.replace('"0000:', f'"{domain:04x}:')


def scrambled(xml, seed):
    """The same machine with other bus ids, and its elements in another order."""
    rng = random.Random(seed)
    old = sorted(set(re.findall(BUS_ID, xml.lower())))
    new = dict(zip(old, rng.sample(range(1, 2**16), len(old)), strict=True))
    text = re.sub(BUS_ID, lambda own: f"{new[own[0].lower()]:04x}:00:00.0", xml, flags=re.I)
    root = ElementTree.fromstring(text)
    for element in root.iter():
        if element.tag != "system":
            element[:] = rng.sample(list(element), len(element))
    return ElementTree.tostring(root, encoding="unicode")


def fleet(folder, **machines):
    for name, xml in machines.items():
        write(folder / f"{name}.xml", xml)
    return folder


def messages(source):
    findings = pn.check(source).filter(code="machine_differs")
    return dict(findings.select("file", "message").rows())


def shape(folder, xml):
    topology = pn.Topology.read(write(folder / "topo.xml", xml))
    return shape_of(layout_of(topology.nodes, topology.links)).key


@pytest.mark.parametrize(
    "xml", [switched(), linked(CUBE_MESH), (ROOT / "examples/topologies/four_gpus.xml").read_text()]
)
def test_bus_ids_of_its_own_make_no_machine_odd(xml, cli, tmp_path):
    vms = {f"vm{seed}": scrambled(xml, seed) for seed in range(3)}
    source = fleet(tmp_path / "fleet", a=xml, b=xml, c=xml, d=xml, **vms)
    assert pn.scan(source, "topologies").collect()["fingerprint"].n_unique() == 4
    assert pn.check(source).is_empty()
    groups = cli("topo", "diff", source, "--format", "csv").csv
    fingerprint = pn.Topology.read(source / "a.xml").fingerprint
    assert groups.select("fingerprint", "machines", "item").rows() == [(fingerprint, 7, None)]
    assert len(pn.charts.machine(source).concat) == 1


def test_two_files_of_one_shape_have_no_differences(cli, tmp_path):
    fleet(
        tmp_path, a=linked(CUBE_MESH), b=in_domain(linked(CUBE_MESH, [3, 6, 0, 1, 7, 2, 5, 4]), 7)
    )
    assert "no differences" in cli("topo", "diff", tmp_path / "a.xml", tmp_path / "b.xml").err


ODD = {
    "missing NIC": (
        switched(s2=gpu(2), s3=gpu(3) + nic(3).replace('dev="3"', 'dev="2"')),
        [
            ("device", "NET in PCI/0-7030000", "present", "yes", "no"),
            ("device", "NIC in PCI/0-7030000", "present", "yes", "no"),
        ],
    ),
    "slow link": (
        switched(s1=gpu(1, width=4) + nic(1)),
        [
            ("device", "GPU/0-7021000", "link_width", "16", "4"),
            ("link", "GPU/0-7021000 > PCI/0-7020000", "pci", "x16, 24.0 GB/s", "x4, 6.0 GB/s"),
        ],
    ),
    "slow port": (
        switched(s3=gpu(3) + nic(3, speed=50_000)),
        [
            ("device", "NET/0-3", "speed_mbps", "100000", "50000"),
            ("link", "NET/0-3 > NIC/0-7042000", "net", "12.5 GB/s", "6.25 GB/s"),
        ],
    ),
    "moved GPU": (
        switched(s1=nic(1), s2=gpu(1) + gpu(2) + nic(2)),
        [
            ("device", "GPU/0-7021000", "parent", "PCI/0-7020000", "PCI/0-7030000"),
            ("link", "GPU/0-7021000 > PCI/0-7020000", "pci", "x16, 24.0 GB/s", None),
            ("link", "GPU/0-7021000 > PCI/0-7030000", "pci", None, "x16, 24.0 GB/s"),
        ],
    ),
}


@pytest.mark.parametrize(("xml", "rows"), ODD.values(), ids=ODD)
def test_an_odd_machine_is_described_by_its_own_bus_ids(xml, rows, cli, tmp_path):
    healthy = {f"vm{seed}": scrambled(switched(), seed) for seed in range(3)}
    source = fleet(tmp_path / "fleet", odd=in_domain(xml, 0x70), **healthy)
    pn.ingest(source, tmp_path / "archive")
    for form in (source, tmp_path / "archive"):
        found = cli("topo", "diff", form, "--format", "csv").csv.filter(files="odd.xml")
        assert found.drop("fingerprint", "machines", "files").rows() == rows
        [(file, message)] = messages(form).items()
        _, item, attribute, usual, own = rows[0]
        assert file == "odd.xml"
        words = "is missing" if attribute == "present" else f"{attribute} is {own}, not {usual}"
        assert message.startswith(f"unlike 3 machines of its model: {item} {words}")


def test_each_odd_machine_of_one_shape_has_its_own_culprit(cli, tmp_path):
    first, second = (switched(**{f"s{dev}": gpu(dev, width=4) + nic(dev)}) for dev in (1, 2))
    healthy = {name: switched() for name in "abcd"}
    source = fleet(tmp_path, x=first, y=second, z=in_domain(second, 0x70), **healthy)
    culprits = {"x.xml": "GPU/0-21000", "y.xml": "GPU/0-31000", "z.xml": "GPU/0-7031000"}
    degraded = pn.check(source).filter(code="pci_link_degraded").select("file", "message").rows()
    assert {file: message.split()[0] for file, message in degraded} == culprits
    assert {file: text.split()[6] for file, text in messages(source).items()} == culprits
    found = cli("topo", "diff", source, "--format", "csv").csv.filter(what="device")
    assert dict(found.select("files", "item").rows()) == culprits


def test_odd_machines_share_a_group_unless_bus_ids_tell_their_faults_apart(cli, tmp_path):
    first, second = (switched(**{f"s{dev}": gpu(dev, width=4) + nic(dev)}) for dev in (1, 2))
    odd = {"p": in_domain(first, 7), "q": in_domain(second, 7)}
    odd |= {"x": scrambled(first, 1), "y": scrambled(first, 2)}
    source = fleet(tmp_path, **odd, **{name: switched() for name in "abcde"})
    found = cli("topo", "diff", source, "--format", "csv").csv.filter(what="device")
    assert sorted(found["files"]) == ["p.xml", "q.xml", "x.xml,y.xml"]


def test_bus_ids_that_shift_after_a_missing_device_add_no_differences(tmp_path):
    odd = switched(s0=gpu(0))
    for old, new in [("20", "12"), ("21", "13"), ("22", "20")]:
        odd = odd.replace(f"0000:{old}:", f"0000:{new}:")
    assert messages(fleet(tmp_path, a=switched(), b=switched(), odd=odd)) == {
        "odd.xml": "unlike 2 machines of its model: NET/0-0 is missing, NIC/0-12000 is missing"
    }


def test_a_device_that_the_others_lack_is_extra(tmp_path):
    usual, odd = system([gpu(0)]), system([gpu(0), gpu(1)])
    assert messages(fleet(tmp_path, a=usual, b=usual, odd=odd)) == {
        "odd.xml": "unlike 2 machines of its model: GPU/0-21000 is extra"
    }


def test_gpus_in_another_order_add_no_differences(tmp_path):
    usual = linked(CUBE_MESH, others=nic(0))
    order = [5, 2, 7, 0, 3, 6, 1, 4]
    without_nic = in_domain(linked(CUBE_MESH, order), 0x70)
    weakened = in_domain(linked(CUBE_MESH | {(0, 4): 1}, order, nic(0)), 0x70)
    found = messages(fleet(tmp_path, a=usual, b=usual, c=usual, x=without_nic, y=weakened))
    assert re.findall(r"(\w+) in CPU|GPU", found["x.xml"]) == ["NET", "NIC"]
    assert re.findall(r"(GPU/\S+) > GPUs", found["y.xml"]) == ["GPU/0-7041000", "GPU/0-7061000"]


def test_other_wiring_is_odd_although_every_gpu_has_as_many_links(tmp_path):
    ring = linked({(dev, (dev + 1) % 8): 2 for dev in range(8)})
    two_rings = linked({(dev, dev // 4 * 4 + (dev + 1) % 4): 2 for dev in range(8)})
    assert list(messages(fleet(tmp_path, a=ring, b=ring, odd=in_domain(two_rings, 7)))) == [
        "odd.xml"
    ]


def test_links_to_gpus_that_the_job_left_out_have_no_bus_ids_either(tmp_path):
    half = re.sub(r'<pci busid="0000:[5-8]1.*\n', "", linked(CUBE_MESH, others=nic(0)))
    slow = scrambled(half.replace('"100000"', '"50000"'), 2)
    [message] = messages(fleet(tmp_path, a=half, b=scrambled(half, 1), odd=slow)).values()
    assert "speed_mbps is 50000" in message
    assert "GPU" not in message


@given(
    first=st.sets(st.sampled_from(list(combinations(range(5), 2))), min_size=4, max_size=5),
    second=st.sets(st.sampled_from(list(combinations(range(5), 2))), min_size=4, max_size=5),
    order=st.permutations(range(5)),
)
def test_shapes_are_equal_if_some_numbering_makes_the_links_equal(
    first, second, order, tmp_path_factory
):
    folder = tmp_path_factory.mktemp("shapes")
    ours = shape(folder, linked(dict.fromkeys(first, 1), range(5)))
    assert shape(folder, linked(dict.fromkeys(first, 1), order)) == ours
    are_alike = any(
        {tuple(sorted((numbers[a], numbers[b]))) for a, b in first} == second
        for numbers in permutations(range(5))
    )
    assert (shape(folder, linked(dict.fromkeys(second, 1), order)) == ours) == are_alike


@pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")
def test_twins_differ_in_nothing_that_a_shape_holds(tmp_path):
    xml = linked({(0, 1): 2, (1, 2): 1}, range(3), pci(0x60, "0x060400", nic(6)))
    variants = [xml, xml]
    for value in re.finditer(r'(?<!version)="([^"]*)"', xml):
        start, end = value.span(1)
        variants += [xml[:start] + other + xml[end:] for other in ("4", "0000:31:00.0")]
    for number, variant in enumerate(variants):
        write(tmp_path / f"{number:03}.xml", in_domain(variant, number + 1))
    tables = read_tables(Dataset.open(tmp_path))
    parts = tables["topo_nodes"], tables["topo_links"]
    twins, layouts = first_twins(*parts), Layouts(*parts)

    first, second, *_ = tables["topologies"].sort("file")["file_id"]
    assert twins[first] == twins[second]
    shapes = {file_id: shape_of(layouts[file_id]).key for file_id in twins}
    assert len(set(shapes.values())) > 20
    assert all(shapes[file_id] == shapes[twin] for file_id, twin in twins.items())


def test_repeated_and_missing_bus_ids_make_no_deep_tree(tmp_path):
    repeated = system([pci(1, "0x060400", pci(1, "0x060400", "") * 1500 + gpu(0))])
    nameless = re.sub(r'busid="[^"]*"|numaid="0"', "", system([gpu(0)] * 1500))
    found = pn.check(
        fleet(tmp_path, a=system([gpu(0)]), b=system([gpu(0)]), c=repeated, d=nameless)
    )
    assert "c.xml" in found.filter(code="machine_differs")["file"]
    assert "rule_crashed" not in found["code"]


@pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")
def test_real_machines_keep_their_shape_when_scrambled(corpus, tmp_path):
    paths = sorted((corpus / "path-oracle").glob("*/topology.xml"))
    assert paths
    for path in paths:
        xml = str(pn.Topology.read(path))
        assert shape(tmp_path, scrambled(xml, 1)) == shape(tmp_path, xml), path
