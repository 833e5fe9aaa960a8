"""What holds for every rule in the registry. All inputs are synthetic, but for the examples."""

import re
from dataclasses import fields, replace
from importlib import import_module
from pkgutil import iter_modules

import pytest

import polars_nccl as pn
from polars_nccl._check import manual, registry, rules
from polars_nccl._check.rule import Detector
from polars_nccl._check.signatures.table import SIGNATURES, meaning_of
from tests.check.test_check import HEALTHY
from tests.support import ROOT, RUNS, log, write
from tests.support.jobs import call, job, up, warn

pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")

# These two give no error, but rightly get a remark.
REMARKABLE = ["aborted at its end", "a changed GID table"]
AGE_OR_RUNNING = r"(; nothing shows a failure.*| \(its log was last written .*)$"


@pytest.fixture(scope="module")
def healthy_codes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("healthy")
    sources = [RUNS, ROOT / "examples/topologies", write(folder / "passed.log", log())]
    sources += [job(folder / case, HEALTHY[case]) for case in HEALTHY if case not in REMARKABLE]
    return {code for source in sources for code in pn.check(source)["code"]}


def break_rule(monkeypatch, code, job_name):
    def broken(detector):
        def detect(subject):
            if subject.name == job_name:
                raise ValueError("no such rank")
            return detector.detect(subject)

        return replace(detector, detect=detect) if detector is first else detector

    first = next(detector for detector in registry.OF_JOBS if detector.rule.code == code)
    monkeypatch.setattr(registry, "OF_JOBS", [broken(detector) for detector in registry.OF_JOBS])


@pytest.mark.parametrize("detector", registry.DETECTORS, ids=lambda detector: detector.rule.code)
def test_a_rule_fires_on_its_examples_and_on_no_healthy_job(
    detector, healthy_codes, tmp_path, monkeypatch
):
    rule = detector.rule
    assert rule.code not in healthy_codes - {"job_unfinished"}
    assert all([detector.examples, rule.what, rule.needs, rule.advice])
    for number, example in enumerate(detector.examples):
        folder = tmp_path / str(number)
        for name, text in example.files.items():
            write(folder / name, text)
        if rule.code == "rule_crashed":
            write(folder / "job.log", up(0))
            break_rule(monkeypatch, "rank_behind", "job.log")
        expect = folder / "expect.toml" if "expect.toml" in example.files else None
        findings = pn.check(folder, expect=expect)
        messages = findings.filter(code=rule.code)["message"]
        assert example.message in messages.str.replace(AGE_OR_RUNNING, "").to_list()
        assert rule.code == "rule_crashed" or "rule_crashed" not in findings["code"]


def test_every_detector_is_registered_after_those_it_yields_to():
    modules = [
        import_module(f"{rules.__name__}.{own.name}") for own in iter_modules(rules.__path__)
    ]
    defined = [
        thing for own in modules for thing in vars(own).values() if isinstance(thing, Detector)
    ]
    assert [own.rule.code for own in defined if own not in registry.DETECTORS] == []
    for position, detector in enumerate(registry.DETECTORS):
        assert set(detector.yields_to) <= set(registry.DETECTORS[:position])
    distinct = {detector.rule for detector in registry.DETECTORS}
    assert len(distinct) == len({rule.code for rule in distinct})


@pytest.mark.parametrize("signature", SIGNATURES, ids=lambda signature: signature.pattern[:30])
def test_a_signature_matches_its_examples(signature):
    names = {field.name for field in fields(signature.fact)} if signature.fact else set()
    assert set(re.compile(signature.pattern).groupindex) == names
    assert signature.examples
    for example in signature.examples:
        assert signature.regex.search(example)
        meaning = meaning_of(signature.origins[0], example, signature.place)
        assert signature.fact is None or meaning.has(signature.fact)
        assert signature.rule in (None, meaning.rule)


def test_a_line_of_a_new_origin_means_nothing():
    meaning = meaning_of("another", "error: Cuda failure, Connection reset by peer")
    assert (meaning.fails_job, meaning.rule, meaning.facts) == (False, None, ())


def test_a_rule_that_raises_fails_its_job_and_spares_the_rest(tmp_path, monkeypatch, cli):
    job(tmp_path / "a", up)
    job(tmp_path / "b", lambda rank: up(rank, comm_id="0xb") + call(rank) * (1 + (rank != 2)))
    write(tmp_path / "a/0.log", up(0) + warn(0, "Message truncated"))
    break_rule(monkeypatch, "rank_behind", "a")
    assert pn.check(tmp_path).select("job", "severity", "code").rows() == [
        ("a", "error", "size_mismatch"),
        ("a", "error", "rule_crashed"),
        ("b", "info", "rank_behind"),
    ]
    write(tmp_path / "a/0.log", up(0))
    outcome = cli("check", tmp_path / "a", "--verbose")
    assert (outcome.status, "Traceback" in outcome.err) == (1, True)


def test_the_page_of_rules_is_current():
    is_current = (ROOT / "docs/rules.md").read_text() == manual.page()
    assert is_current, "run `make docs`"


def test_explain_prints_the_pages_section(cli):
    outcome = cli("check", "--explain", "Rank-Behind")
    assert (outcome.status, outcome.out.splitlines()[0]) == (0, "## rank_behind")
    assert outcome.out in manual.page()


@pytest.mark.parametrize(
    ("code", "hint"),
    [
        ("rank_behnd", "did you mean rank_behind"),
        ("nvlink", "nvlink_one_sided"),
        ("?", "codes are"),
    ],
)
def test_explain_names_the_codes_near_an_unknown_one(code, hint, cli):
    outcome = cli("check", "--explain", code)
    assert (outcome.status, hint in outcome.err) == (2, True)
