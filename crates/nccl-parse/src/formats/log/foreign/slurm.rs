//! Slurm's lines about a job that it ended, or a task that died. They go to `warnings`.

use std::sync::LazyLock;

use regex::Regex;

use super::line::ForeignLine;
use super::reader::Reader;
use super::rows::Warning;
use super::writer::Writer;
use crate::format::{Claim, Output};
use crate::text::number::local_time;
use crate::text::pattern::{first_group, pattern};

static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?:slurmstepd\S* )?error: (?:\*\*\* (?:JOB|STEP) |Detected [0-9]+ oom",
        r"|Exceeded (?:job|step) memory limit|(?:Job|Step) [0-9.]+ exceeded [a-z ]*memory limit)",
        r"|srun: error: (?:\S+: tasks? [0-9]|Node failure on )",
    ))
});
static HOST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r" ON (\S+) (?:CANCELLED|FAILED)|^srun: error: (\S+): ",
        r"|Node failure on (\S+)|^slurmstepd-(\S+): ",
    ))
});
static TIME: LazyLock<Regex> = LazyLock::new(|| pattern(r" AT ([0-9-]{10})T([0-9:]{8})"));

pub(super) struct Slurm;

impl Reader for Slurm {
    fn hints(&self) -> &'static [&'static str] {
        &["error: "]
    }

    fn read_text(&mut self, line: &ForeignLine, output: &mut Output) -> Claim {
        let Some(found) = line.find(&MESSAGE) else { return Claim::Declined };
        let message = found.text;
        let mut byline = line.byline();
        let host = first_group(&HOST, message).map(str::to_owned);
        byline.writer = Writer { host, ..Writer::default() };
        if let Some(time) = TIME.captures(message) {
            byline.stamp.local_time = local_time(&time[1], &time[2]);
        }
        Warning { origin: "slurm", message, ..Warning::default() }.write(&byline, output);
        Claim::Taken
    }
}
