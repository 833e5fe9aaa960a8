//! What a line's prefixes say about the process that wrote it.
//!
//! `text/prefix.rs` runs on every line, so it only tells writers apart, and takes any `WORD: ` for a
//! prefix. Here few lines arrive, and such a word is often an exception's name.

use std::net::Ipv4Addr;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::text::number::unsigned;
use crate::text::pattern::pattern;

#[derive(Clone, Default)]
pub(super) struct Writer {
    /// A hash of the prefixes that name a writer; 0 without any.
    pub id: u64,
    pub host: Option<String>,
    pub address: Option<String>,
    pub pid: Option<i64>,
    /// PyTorch's global rank.
    pub rank: Option<i64>,
    /// mpirun's number, which is the rank unless mpirun started another launcher.
    pub mpi_rank: Option<i64>,
    pub local_rank: Option<i64>,
}

/// One prefix. Those within the group `name` tell writers apart.
static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?:(?:(?<name>",
        // PyTorch, and torchrun's `--tee`.
        r"\[rank(?<rank>[0-9]+)\]|\[[a-z_]+(?<local_rank>[0-9]+)\]",
        // Ray and vLLM.
        r"|\([^ ()][^=]{0,120}? pid=(?<pid>[0-9]+)(?:, ip=(?<address>[0-9a-fA-F.:]+))?\)",
        // `srun -l`, kubectl and docker compose.
        r"| *[0-9]+:|\[[0-9]+\] |\[pod/[^ \]]+\]|[A-Za-z][A-Za-z0-9_.-]*[0-9] +\|",
        r"):?",
        r"|\[[^ ,\]]+,(?<mpi_rank>[0-9]+)\]<std(?:out|err)>:",
        // vLLM's logger, a time, and a Markdown quotation.
        r"|(?:ERROR|WARNING|INFO|CRITICAL) [0-9-]{5} [0-9:.]{8,} [^ ]+:[0-9]+\]",
        r"|\[?[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9:]{8}[0-9.,:Z+-]*(?:\]|(?-u:\b))|>",
        r") ?)",
    ))
});

impl Writer {
    /// Splits a line into its writer and what that wrote, with its indentation.
    pub fn split(line: &str) -> (Self, &str) {
        let mut writer = Self::default();
        let mut text = writer.take_prefixes(line);
        // A progress bar leaves its line open, so that the next one is glued to it.
        if writer.rank.is_none()
            && let Some(start) = text.find("[rank")
        {
            let mut glued_writer = writer.clone();
            let rest = glued_writer.take_prefixes(&text[start..]);
            if glued_writer.rank.is_some() {
                (writer, text) = (glued_writer, rest);
            }
        }
        (writer, text)
    }

    /// Whether the prefixes name one process, so that no other's lines mix with its own.
    pub fn is_one_process(&self) -> bool {
        self.rank.or(self.pid).or(self.local_rank).or(self.mpi_rank).is_some()
    }

    fn take_prefixes<'a>(&mut self, mut text: &'a str) -> &'a str {
        // Launchers stack, but not without end.
        const MOST_PREFIXES: usize = 12;
        for _ in 0..MOST_PREFIXES {
            if let Some(rest) = self.take_host(text) {
                text = rest;
            } else if let Some(prefix) = PREFIX.captures(text) {
                self.note(&prefix);
                text = &text[prefix[0].len()..];
            } else {
                break;
            }
        }
        text
    }

    fn note(&mut self, prefix: &Captures) {
        let number = |name| unsigned(prefix.name(name)?.as_str());
        if let Some(name) = prefix.name("name").or(prefix.name("mpi_rank")) {
            self.add_name(name.as_str());
        }
        self.rank = number("rank").or(self.rank);
        self.mpi_rank = number("mpi_rank").or(self.mpi_rank);
        self.local_rank = number("local_rank").or(self.local_rank);
        self.pid = number("pid").or(self.pid);
        if let Some(address) = prefix.name("address") {
            self.address = Some(address.as_str().to_owned());
        }
    }

    fn add_name(&mut self, name: &str) {
        self.id = xxh3_64_with_seed(name.as_bytes(), self.id);
    }

    /// Takes pdsh's `HOST: `, which comes before the prefixes that name a process.
    fn take_host<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c))?;
        let (name, rest) = text.split_at(end);
        let rest = rest.strip_prefix(": ").or(rest.strip_prefix(':').filter(|r| r.is_empty()))?;
        if self.id != 0 || !could_be_host(name) {
            return None;
        }
        self.add_name(name);
        if name.parse::<Ipv4Addr>().is_ok() {
            self.address = Some(name.to_owned());
        } else if let Some(rank) = name.strip_prefix("rank").and_then(unsigned) {
            // Markdown takes the brackets off `[rank3]:`.
            self.rank = Some(rank);
        } else if is_surely_host(name, rest) {
            self.host = Some(name.to_owned());
        }
        Some(rest)
    }
}

/// Whether the name is neither a task's number, nor an exception's or a function's.
fn could_be_host(name: &str) -> bool {
    let has_capital = name.contains(|c: char| c.is_ascii_uppercase());
    let has_digit = name.contains(|c: char| c.is_ascii_digit());
    if name.is_empty() || unsigned(name).is_some() {
        false
    } else if name.contains('-') {
        true
    } else if has_capital {
        name.ends_with(|c: char| c.is_ascii_digit())
    } else {
        has_digit || !name.contains(['.', '_'])
    }
}

/// Programs open their messages with their own names, which have the same form.
fn is_surely_host(name: &str, rest: &str) -> bool {
    let is_program = ["python", "slurmstepd", "nvidia"].iter().any(|start| name.starts_with(start))
        || [".py", ".sh", ".log", ".out", ".err"].iter().any(|end| name.ends_with(end));
    !is_program && (name.contains(|c: char| c.is_ascii_digit()) || rest.starts_with("[rank"))
}
