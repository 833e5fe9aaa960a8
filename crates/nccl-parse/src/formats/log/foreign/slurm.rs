//! Slurm's lines about a job that it ended, or a task that died. They go to `warnings`.

use std::sync::LazyLock;

use regex::Regex;

use super::reader::{ForeignLine, Reader};
use crate::format::{Claim, Output};
use crate::formats::log::source::{NCCL_LOG, Source, row};
use crate::secrets::mask;
use crate::table::WarningRow;
use crate::text::number::local_time;
use crate::text::pattern::{first_group, pattern};

static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?:slurmstepd\S* )?error: (?:\*\*\* (?:JOB|STEP) |Detected [0-9]+ oom)",
        r"|srun: error: \S+: tasks? [0-9]",
    ))
});
static HOST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r" ON (\S+) CANCELLED|^srun: error: (\S+): "));
static TIME: LazyLock<Regex> = LazyLock::new(|| pattern(r" AT ([0-9-]{10})T([0-9:]{8})"));

pub(super) struct Slurm;

impl Reader for Slurm {
    fn read_text(&mut self, line: &ForeignLine, output: &mut Output) -> Claim {
        // `srun: error: ` looks like two prefixes.
        let Some(opening) = MESSAGE.find(line.with_prefixes) else { return Claim::Declined };
        output.kind.get_or_insert(NCCL_LOG);
        let text = &line.with_prefixes[opening.start()..];
        let source = Source { host: first_group(&HOST, text), ..line.source };
        let message = mask(text);
        output.sink.push(row!(WarningRow from source;
            origin: Some("slurm"),
            local_time: TIME.captures(text).and_then(|time| local_time(&time[1], &time[2])),
            message: Some(&message),
        ));
        Claim::Taken
    }
}
