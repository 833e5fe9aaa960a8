//! The kernel's lines about a GPU's faults, and about processes that it killed or that crashed, as
//! `dmesg`, syslog and the journal print them. They go to `warnings`.

use std::sync::LazyLock;

use regex::Regex;

use super::line::ForeignLine;
use super::reader::Reader;
use super::rows::Warning;
use super::writer::Writer;
use crate::format::{Claim, Output};
use crate::text::number::unsigned;
use crate::text::pattern::{first_group, pattern};

static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?:NVRM: |nvidia-nvswitch[0-9]+: S)Xid \((?:PCI:)?[0-9a-fA-F:.]+\): [0-9]",
        r"|NVRM: GPU (?:at )?[0-9a-fA-FPI:.]+ (?:GPU )?has fallen off the bus",
        r"|(?:Memory cgroup o|O)ut of memory(?: \([a-z_]+\))?: Kill(?:ed)? process [0-9]",
        r"|[^ \[\]]+\[[0-9]+\]: segfault at [0-9a-f]",
    ))
});
static HOST: LazyLock<Regex> = LazyLock::new(|| pattern(r" ([A-Za-z][A-Za-z0-9_.-]*) kernel: "));
static BUS_ID: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"([0-9a-fA-F]{4}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})"));
static PID: LazyLock<Regex> =
    LazyLock::new(|| pattern(r" pid='?([0-9]+)| process ([0-9]+)|\[([0-9]+)\]: segfault"));

pub(super) struct Kernel;

impl Reader for Kernel {
    fn hints(&self) -> &'static [&'static str] {
        &["Xid (", "fallen off the bus", ": Kill", "segfault at"]
    }

    fn read_text(&mut self, line: &ForeignLine, output: &mut Output) -> Claim {
        let Some(found) = line.find(&MESSAGE) else { return Claim::Declined };
        let mut byline = line.byline();
        byline.writer = Writer {
            host: first_group(&HOST, found.before).map(str::to_owned).or(byline.writer.host),
            address: byline.writer.address,
            // The driver prints 0 where no process is to blame.
            pid: first_group(&PID, found.text).and_then(unsigned).filter(|&pid| pid > 0),
            ..Writer::default()
        };
        let place = first_group(&BUS_ID, found.text);
        Warning { origin: "kernel", place, process_group: None, message: found.text }
            .write(&byline, output);
        Claim::Taken
    }
}
