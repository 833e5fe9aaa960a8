"""Paths, edits and the `topo` command, on a synthetic machine."""

import pickle

import pytest

import polars_nccl as pn
from tests.support import ROOT, write

FILE = ROOT / "examples/topologies/four_gpus.xml"
A, B, C = "GPU/0-11000", "GPU/0-12000", "GPU/0-13000"


@pytest.fixture(scope="module")
def native():
    return pn.Topology.read(FILE)


def route(topology, source, target, version="2.22.3", **env):
    return topology.paths(version, env).filter(source=source, target=target).row(0)[2:]


def test_versions_and_settings(native):
    assert route(native, A, B) == (1, 40.0, "NVL")
    assert route(native, A, B, "v2.30.7-1") == (3, 40.0, "NVL")
    assert route(native, A, B, NCCL_P2P_DISABLE=True) == (4, 12.0, "PHB")
    assert route(native, A, "NET/0-0") == (3, 12.0, "PIX")
    assert route(native, A, "NET/0-0", NCCL_NET_GDR_LEVEL=0) == (5, 12.0, "PHB")
    with pytest.warns(UserWarning, match="unverified"):
        assert route(native, A, B, "2.14.3") == (1, 44.0, "NVL")
    with pytest.raises(ValueError, match="expected an NCCL version"):
        native.paths("2.3")
    with pytest.raises(ValueError, match="NCCL_P2P_LEVEL must be"):
        native.paths(env={"NCCL_P2P_LEVEL": "fast"})


def test_nvlink_edits(native):
    assert route(native.set_nvlink_count(1), A, B)[1] == 20.0
    fewer = native.set_nvlink_count(1, gpus=0)
    assert [route(fewer, *ends)[1] for ends in [(A, B), (B, A), (B, C)]] == [20.0, 20.0, 40.0]
    chain = native.keep_gpu_pairs([(0, 1), (B, "0000:13:00.0")])
    assert route(chain, A, C) == (2, 40.0, "NVB")
    assert route(chain.set_nvlink_count(3, pairs=[(2, 0)]), A, C) == (1, 60.0, "NVL")
    assert route(native, A, C) == (1, 40.0, "NVL")


@pytest.mark.parametrize("version", ["2.18.6", "2.22.3", "2.30.7"])
def test_disabling_nvlink_holds_in_every_version(native, version):
    off = native.disable_nvlink()
    assert route(off, A, B, version)[1:] == (12.0, "PIX")
    # A GPU without any nvlink element would get its real links back from live NCCL.
    assert str(off).count("<nvlink") == 4


def test_a_count_of_zero_is_a_trap(native):
    assert route(native.set_nvlink_count(0), A, B)[2] == "PIX"
    with pytest.warns(UserWarning, match="count 0"):
        assert route(native.set_nvlink_count(0), A, B, "2.30.7") == (3, 0.0, "NVL")


def test_pci_edits_and_removal(native):
    assert route(native.set_pci([0], width=8, speed="gen2"), A, "CPU/0-0")[1] == 3.0
    assert route(native.set_pci("mlx5_0", speed=2.5), B, "NET/0-0")[1] == 3.0
    smaller = native.remove([1, "NIC"])
    assert "0000:12:00.0" not in str(smaller)
    assert smaller.paths()["source"].n_unique() == 3


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda t: t.remove(7), 'no device "7"'),
        (lambda t: t.disable_nvlink("mlx5_0"), "mlx5_0 is no GPU"),
        (lambda t: t.keep_gpu_pairs([(0, 0)]), "not two GPUs"),
        (lambda t: t.keep_gpu_pairs([0, 1]), "expected pairs"),
        (lambda t: t.keep_gpu_pairs([(0, 1)]).keep_gpu_pairs([(0, 2)]), "no NVLink to keep"),
        (lambda t: t.disable_nvlink().set_nvlink_count(2), "the topology has no NVLinks"),
        (lambda t: t.disable_nvlink(0).set_nvlink_count(2, gpus=0), "these GPUs have no NVLinks"),
        (lambda t: t.set_pci(speed="fast"), "expected gen1"),
        (lambda t: t.set_pci(width=0), "cannot have 0 lanes"),
        (lambda t: t.set_nvlink_count(-1), "cannot be -1"),
        (lambda t: t.remove("GPU").paths(), "skeleton.*<gpu> elements with their dev, sm and rank"),
    ],
)
def test_senseless_edits_say_why(native, edit, message):
    with pytest.raises(ValueError, match=message):
        edit(native)


def by_hand(tmp_path, old, new, name="edited.xml"):
    return write(tmp_path / name, FILE.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (' tclass="0x030200"', "", "line 7: <nvlink> has no valid tclass"),
        (' target="0000:12:00.0"', "", "line 7: <nvlink> has no valid target"),
        ('link_width="16"', 'link_width="x4"', 'line 4: <pci> has link_width="x4"'),
        ('speed="100000"', 'speed="100G"', 'line 35: <net> has speed="100G"'),
        ('busid="0000:12', 'busid="0000:11', "line 12: the busid 0000:11:00.0 is on line 5 too"),
    ],
)
def test_what_nccl_would_misread_is_refused(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        pn.Topology.read(by_hand(tmp_path, old, new)).paths()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('<nvlink target="0000:12', '<off target="0000:12', f"{B} has an NVLink to {A}, which"),
        ("8.0 GT/s PCIe", "32.0 GT/s", 'line 4: NCCL takes link_speed="32.0 GT/s" for Gen3'),
    ],
)
def test_what_is_doubtful_warns(tmp_path, old, new, message):
    with pytest.warns(UserWarning, match=message):
        pn.Topology.read(by_hand(tmp_path, old, new)).paths()


def test_a_misspelt_setting_warns(native):
    for name in ("NCCL_P2P_DISABLED", "nccl_p2p_disable"):
        with pytest.warns(UserWarning, match="did you mean NCCL_P2P_DISABLE"):
            native.paths(env={name: 1})
    others = dict.fromkeys(["NCCL_IB_DISABLE", "NCCL_SHM_DISABLE", "NCCL_DEBUG", "PATH"], 1)
    assert native.paths(env=others).equals(native.paths())


def test_restored_links_give_the_first_fingerprint(native):
    off = native.disable_nvlink()
    restored = off.set_nvlink_count(2, pairs=[(a, b) for a in range(4) for b in range(a)])
    assert restored.fingerprint == native.fingerprint != off.fingerprint
    assert str(off.disable_nvlink()) == str(off)


def test_diff_ignores_the_padding_of_affinity(cli, tmp_path):
    short, padded, other = (
        by_hand(tmp_path, "<cpu ", f'<cpu affinity="{mask}" ', f"{n}.xml")
        for n, mask in enumerate(["00ff", "00000000,000000ff", "0000ff00"])
    )
    assert "no differences" in cli("topo", "diff", short, padded).err
    assert "affinity" in cli("topo", "diff", short, other).out


def test_what_is_written_suits_nccl_and_keeps_the_unknown(tmp_path):
    odd = FILE.read_text().replace("<nic>", "<nic\n\tfuture='a & b'><other x='1' />")
    source = write(tmp_path / "in.xml", ('<?xml version="1.0"?>\n' + odd).encode("utf-16"))
    topology = pn.Topology.read(source).set_nvlink_count(2)
    topology.write(tmp_path / "out.xml")
    text = (tmp_path / "out.xml").read_text()
    assert text.startswith('<system version="1">\n  <cpu')
    assert '<nic future="a & b">\n          <other x="1"/>' in text
    assert str(pickle.loads(pickle.dumps(topology))) == text


def test_edit_command_applies_edits_in_order(cli, native):
    edits = "--disable-nvlink", "--nvlink-count", "0-1=1", "--pci-width", "x4", "--remove", "3"
    expected = (
        native.disable_nvlink().set_nvlink_count(1, pairs=[(0, 1)]).set_pci(width=4).remove(3)
    )
    assert cli("topo", "edit", FILE, *edits).out == str(expected)


def test_diff_of_a_fleet(cli, native, tmp_path):
    for name, topology in {"a": native.remove(3), "b": native, "c": native}.items():
        topology.write(tmp_path / f"{name}.xml")
    found = cli("topo", "diff", tmp_path, "--format", "csv").csv
    assert found.drop("fingerprint").rows() == [
        (2, "b.xml,c.xml", None, None, None, None, None),
        (1, "a.xml", "device", "GPU/0-14000", "present", "yes", "no"),
    ]
    assert "GPU/0-14000" in cli("topo", "diff", tmp_path).out
    assert "no differences" in cli("topo", "diff", FILE, tmp_path / "b.xml").err
