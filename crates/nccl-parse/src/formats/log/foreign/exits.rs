//! The lines in which a launcher says that a process ended, or that it ends one. They go to `exits`.

use std::sync::LazyLock;

use regex::Regex;

use super::line::{ForeignLine, Found};
use super::reader::Reader;
use super::rows::{Byline, Exit, signal_name, signal_number};
use super::writer::Writer;
use crate::format::{Claim, Output};
use crate::text::pattern::pattern;

/// The process ended badly.
const FAILED: &str = "failed";
/// The launcher ends the process.
const CLOSING: &str = "closing";
/// The launcher itself got a signal.
const SIGNALLED: &str = "signalled";

/// One wording. Its groups may be `host`, `pid`, `rank`, `local_rank`, `code` and `signal`.
struct Form {
    origin: &'static str,
    event: &'static str,
    message: Regex,
}

/// The first that fits wins.
static FORMS: LazyLock<Vec<Form>> = LazyLock::new(|| {
    let form = |origin, event, message: &str| Form { origin, event, message: pattern(message) };
    let fatal_signal = "(?<signal>Killed|Aborted|Segmentation fault|Bus error|Illegal instruction|Floating point exception)";
    let tasks = r"srun: error: (?<host>[^ ]+): tasks? [0-9,-]+: ";
    vec![
        form(
            "torchrun",
            FAILED,
            r"failed \(exitcode: (?<code>-?[0-9]+)\) local_rank: (?<local_rank>[0-9]+) \(pid: (?<pid>[0-9]+)\)",
        ),
        form(
            "torchrun",
            CLOSING,
            r"Sending process (?<pid>[0-9]+) closing signal (?<signal>[A-Z0-9_]+)",
        ),
        form(
            "torchrun",
            CLOSING,
            r"Unable to shutdown process (?<pid>[0-9]+) via [^ ]+ forcefully exiting via (?:Signals\.)?(?<signal>[A-Z0-9]+)",
        ),
        form("torchrun", SIGNALLED, r"Received (?:Signals\.)?(?<signal>[A-Z0-9]+) death signal"),
        form(
            "torch",
            FAILED,
            r"[Pp]rocess (?<local_rank>[0-9]+) terminated with (?:signal (?<signal>SIG[A-Z0-9]+)|exit code (?<code>[0-9]+)|the following error:)",
        ),
        form(
            "torch",
            CLOSING,
            r"Terminating process (?<pid>[0-9]+) via signal (?<signal>SIG[A-Z0-9]+)",
        ),
        // The command is always the last local rank's, whichever failed.
        form("deepspeed", FAILED, r"\['.*\] exits with return code = (?<code>-?[0-9]+)"),
        form("deepspeed", CLOSING, r"Killing subprocess (?<pid>[0-9]+)$"),
        form("vllm", FAILED, r"Worker [^ ]+ pid (?<pid>[0-9]+) died, exit code: (?<code>-?[0-9]+)"),
        form(
            "vllm",
            FAILED,
            r"(?:Worker|Engine core) proc [A-Za-z0-9_-]+ died unexpectedly(?: \(exit code: (?<code>-?[0-9]+)\))?",
        ),
        form(
            "ray",
            FAILED,
            r"A worker died or was killed while executing a task(?:.* Worker PID: (?<pid>[0-9]+) )?",
        ),
        form("ray", FAILED, r"[0-9]+ Workers \(tasks / actors\) killed due to memory pressure"),
        form(
            "mpirun",
            FAILED,
            r"[a-z.]+ noticed that process rank (?<rank>[0-9]+) with PID (?<pid>[0-9]+) on node (?<host>[^ ]+) exited on(?: signal (?<signal>[0-9]+)[ .])?",
        ),
        // Cray's PALS.
        form(
            "mpirun",
            FAILED,
            r"(?<host>[A-Za-z0-9_.-]+): rank (?<rank>[0-9]+) (?:died from signal (?<signal>[0-9]+)|exited with code (?<code>[1-9][0-9]*))",
        ),
        // MPICH's and Intel's Hydra.
        form("mpirun", FAILED, r"BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES$"),
        form("slurm", CLOSING, &format!("{tasks}(?<signal>Terminated)")),
        form(
            "slurm",
            FAILED,
            &format!("{tasks}(?:Exited with exit code (?<code>[0-9]+)|{fatal_signal})?"),
        ),
        form("kubernetes", FAILED, r"^ *[Rr]eason: +(?:OOMKilled|Evicted)$"),
        form("shell", FAILED, &format!(r"[^ ]+: line [0-9]+: +(?<pid>[0-9]+) {fatal_signal}")),
        form("shell", FAILED, &format!(r"^{fatal_signal}(?: +\(core dumped\))?$")),
    ]
});

#[derive(Default)]
pub(super) struct Exits {
    /// Open MPI names the first process that failed, and gives its code on the next line.
    named_by_mpirun: Option<NamedProcess>,
}

struct NamedProcess {
    line: i64,
    rank: i64,
    text: String,
}

impl Reader for Exits {
    fn hints(&self) -> &'static [&'static str] {
        &[
            "(exitcode: ",
            " signal",
            "forcefully exiting",
            " terminated with ",
            "exits with return",
            "Killing subprocess",
            " died",
            "killed due to",
            " noticed that",
            "exited with code",
            "BAD TERMINATION",
            "error: ",
            "Evicted",
            "Killed",
            "Aborted",
            "Segmentation fault",
            "Bus error",
            "Illegal instruction",
            "Floating point exception",
            "Process name: [",
            "Exit code: ",
        ]
    }

    fn read_text(&mut self, line: &ForeignLine, output: &mut Output) -> Claim {
        self.read_mpiruns_block(line, output);
        let mut matches = FORMS.iter().filter_map(|form| Some((form, line.find(&form.message)?)));
        if let Some((form, found)) = matches.next() {
            form.write(&found, line.byline(), output);
        }
        Claim::Declined
    }
}

impl Exits {
    fn read_mpiruns_block(&mut self, line: &ForeignLine, output: &mut Output) {
        static NAME: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"Process name: \[[^ ]+,(?<rank>[0-9]+)\]"));
        if let Some(rank) = line.find(&NAME).and_then(|found| found.number("rank")) {
            let text = line.text.to_owned();
            self.named_by_mpirun = Some(NamedProcess { line: line.number, rank, text });
        } else if let Some(code) = line.text.strip_prefix("Exit code: ")
            && let Some(process) = self.named_by_mpirun.take()
        {
            let writer = Writer { rank: Some(process.rank), ..Writer::default() };
            let exit = Exit {
                origin: "mpirun",
                event: FAILED,
                exit_code: code.trim_start().parse().ok(),
                message: Some(&process.text),
                ..Exit::default()
            };
            exit.write(&Byline { line: process.line, writer, ..line.byline() }, output);
        }
    }
}

impl Form {
    fn write(&self, found: &Found, mut byline: Byline, output: &mut Output) {
        // A launcher tells of its own host unless it names another.
        byline.writer = Writer {
            host: found.group("host").map(str::to_owned).or(byline.writer.host),
            // Open MPI prints 0 for a pid that it does not know.
            pid: found.number("pid").filter(|&pid| pid > 0),
            rank: found.number("rank"),
            local_rank: found.number("local_rank"),
            ..Writer::default()
        };
        let signal = found.group("signal").and_then(signal_number);
        let fatal_signal = signal.filter(|_| self.event == FAILED);
        let exit = Exit {
            origin: self.origin,
            event: self.event,
            exit_code: found.number("code").or(fatal_signal.map(|number| -number)),
            signal: signal.and_then(signal_name),
            root_cause: None,
            message: Some(found.text.trim_start()),
        };
        exit.write(&byline, output);
    }
}
