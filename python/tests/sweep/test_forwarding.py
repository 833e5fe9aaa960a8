"""How Open MPI is told which settings to pass on, whichever way the user tells it of others."""

import pytest

from polars_nccl._sweep.forwarding import Invocation, forwarding

LIST = "OMPI_MCA_mca_base_env_list"
PATTERNS = {"PMIX_MCA_pmdl_ompi_include_envars": "OMPI_*,OPAL_*,A,B"}


def forwarded(command, env):
    invocation = forwarding(Invocation(command.split(), env), ["A", "B", "OMPI_MCA_pml"])
    return " ".join(invocation.command), invocation.env


@pytest.mark.parametrize("command", ["mpirun t", "mpirun -x C t", "./job.sh", "train --tune x"])
def test_the_list_that_clashes_with_x_is_not_used(command):
    assert forwarded(command, {}) == (command, PATTERNS | {f"{LIST}_internal": "A;B"})


def test_the_users_list_is_extended():
    assert forwarded("mpirun t", {LIST: "C;A=1"}) == ("mpirun t", PATTERNS | {LIST: "C;A=1;B"})
    assert forwarded("mpirun t", {LIST: "C", f"{LIST}_delimiter": ","})[1][LIST] == "C,A,B"
    command = "mpirun --mca mca_base_env_list {} t"
    assert forwarded(command.format("C"), {}) == (command.format("C;A;B"), PATTERNS)


def test_a_tune_files_list_is_not_hidden():
    assert forwarded("/bin/mpirun --tune f t", {}) == ("/bin/mpirun -x A -x B --tune f t", PATTERNS)


def test_a_launch_without_settings_is_left_alone():
    invocation = Invocation(["mpirun", "t"], {"HOME": "/"})
    assert forwarding(invocation, []) == invocation
