"""Makes a launch's settings reach its ranks on other hosts.

`srun` and the `mpirun` of MPICH and Intel MPI pass on their whole environment. Open MPI's passes on
only what it is told to, so a variant would apply to the first host alone, without a sign. It is
told through the environment, which other launchers ignore and which also reaches an `mpirun` inside
a script. Only names are passed, so that no secret shows in a list of processes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# Open MPI 5 passes on the variables that match these patterns.
_PATTERNS = "PMIX_MCA_pmdl_ompi_include_envars"
_DEFAULT_PATTERNS = "OMPI_*,OPAL_*"
# Open MPI 4 has two lists, and refuses to start with both. It also refuses the first together with
# `-x`, which a script may hold unseen. The second is where it keeps the `-x` lines of a tune file.
_USER_LIST = "mca_base_env_list"
_TUNE_LIST = "mca_base_env_list_internal"
_PREFIX = "OMPI_MCA_"


@dataclass(frozen=True)
class Invocation:
    """A command, and its whole environment."""

    command: Sequence[str]
    env: Mapping[str, str]


def forwarding(invocation: Invocation, settings: Sequence[str]) -> Invocation:
    """The same invocation, under which Open MPI gives the named settings to every rank."""
    names = [name for name in settings if not name.startswith(_PREFIX)]
    if not names:
        return invocation
    command = list(invocation.command)
    env = dict(invocation.env)
    env[_PATTERNS] = _extended(env.get(_PATTERNS, _DEFAULT_PATTERNS), names, ",")
    delimiter = env.get(f"{_PREFIX}{_USER_LIST}_delimiter", ";")
    if _USER_LIST in command[:-1]:
        position = command.index(_USER_LIST) + 1
        command[position] = _extended(command[position], names, delimiter)
    elif _PREFIX + _USER_LIST in env:
        env[_PREFIX + _USER_LIST] = _extended(env[_PREFIX + _USER_LIST], names, delimiter)
    elif (tune_option := _tune_option(command)) is not None:
        # A list in the environment would hide the tune file's.
        command[tune_option:tune_option] = [word for name in names for word in ("-x", name)]
    else:
        env[_PREFIX + _TUNE_LIST] = ";".join(names)
    return Invocation(command, env)


def _extended(entries: str, names: Sequence[str], delimiter: str) -> str:
    """An entry is `NAME` or `NAME=value`, and those of the user stay as they are."""
    kept = [entry for entry in entries.split(delimiter) if entry]
    listed = {entry.partition("=")[0] for entry in kept}
    return delimiter.join(kept + [name for name in names if name not in listed])


def _tune_option(command: Sequence[str]) -> int | None:
    """Where the command gives Open MPI a tune file, if it does."""
    has_launcher = False
    for position, word in enumerate(command):
        if has_launcher and word in ("--tune", "-tune"):
            return position
        if word.rpartition("/")[2].startswith(("mpirun", "mpiexec", "orterun")):
            has_launcher = True
    return None
