//! *Markers*: the lines around a text table that show how far a launch has come. They are its
//! preamble, headings and footer. The lines that report a failure are here too.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::layout::{Layout, Placements};
use super::parameters::{self, Parameters, library_version};
use crate::record::{banner_version, possible_host};
use crate::text::number::unsigned;
use crate::text::words::{Words, skip_blanks};

pub(super) enum Marker<'a> {
    Version {
        tests: Option<&'a str>,
        library: Option<String>,
        rccl: bool,
    },
    /// rccl-tests' older version line, which comes in the middle of the preamble.
    RcclBuild(&'a str),
    /// The whole line in which NCCL or RCCL states its version.
    LibraryBanner(&'a str),
    Name(&'a str),
    /// The last line names the program again.
    Concluded(&'a str),
    Parameters(Parameters),
    Blocking,
    ParallelInit,
    ReducedMaxBytes(i64),
    UsingDevices,
    Device(&'a str),
    Placements(Placements),
    Headings(&'a str),
    Cycle,
    OutOfBounds {
        count: i64,
        failed: bool,
        text: &'a str,
    },
    Average {
        gbs: f64,
        passed: Option<bool>,
        text: &'a str,
    },
    LastError(&'a str),
}

impl<'a> Marker<'a> {
    /// The leading `#` is optional: v1 omits it, and pasting loses it.
    pub fn parse(text: &'a str) -> Option<Self> {
        let is_comment = text.starts_with('#');
        let text = skip_blanks(text.trim_start_matches('#'));
        let after = |phrase: &str| Words::new(text).after(phrase);
        Some(match Words::new(text).next()? {
            "Rank" if is_device(text) => Marker::Device(text),
            "Device" if is_comment && text.contains(" -> ") => Marker::Device(text),
            "size" | "bytes" if Layout::begins(text) => Marker::Headings(text),
            "out-of-place" if text.contains("in-place") => Marker::Placements(Placements::Both),
            "out-of-place" => Marker::Placements(Placements::OutOfPlace),
            "in-place" if text.contains("out-of-place") => {
                Marker::Placements(Placements::BothInPlaceFirst)
            }
            "in-place" => Marker::Placements(Placements::InPlace),
            "nThread" | "nThread:" | "nThreads:" => Marker::Parameters(parameters::parse(text)?),
            // Without the hash, these two words are no proof of nccl-tests.
            "Using" if is_comment && after("Using devices")?.is_empty() => Marker::UsingDevices,
            "Collective" => match after("Collective test starting:") {
                Some(mut rest) => Marker::Name(rest.next()?),
                None => Marker::Concluded(after("Collective test concluded:")?.next()?),
            },
            "nccl-tests" | "rccl-tests" => version(text)?,
            "rccl-tests:" => Marker::RcclBuild(after("rccl-tests: Version")?.next()?),
            "NCCL" | "RCCL" if banner_version(text).is_some() => Marker::LibraryBanner(text),
            "Out" => {
                let mut rest = after("Out of bounds values :")?;
                let count = rest.unsigned()?;
                Marker::OutOfBounds { count, failed: count > 0 || rest.eat("FAILED"), text }
            }
            "Avg" => {
                let mut rest = after("Avg bus bandwidth :")?;
                let gbs = rest.float()?;
                let passed = match rest.next() {
                    Some("OK") => Some(true),
                    Some("FAILED") => Some(false),
                    _ => None,
                };
                Marker::Average { gbs, passed, text }
            }
            "Reducing" => Marker::ReducedMaxBytes(after("Reducing maxBytes to")?.unsigned()?),
            "Blocking" if after("Blocking Enabled:").is_some() => Marker::Blocking,
            "Parallel" if after("Parallel Init Enabled:").is_some() => Marker::ParallelInit,
            "Testing" if text.trim_end().ends_with("cycle.") => Marker::Cycle,
            "error:" if is_comment => Marker::LastError(after("error:")?.rest().trim_end()),
            // Forks drop, rename and add parameters, but keep the sweep.
            first
                if (is_comment || first.starts_with("nGpus") || first == "minBytes")
                    && text.contains("minBytes") =>
            {
                Marker::Parameters(parameters::parse(text).filter(Parameters::has_sweep)?)
            }
            _ => return None,
        })
    }

    /// Finds a marker behind text that is no known prefix.
    pub fn find(text: &'a str) -> Option<Self> {
        // A few tries are enough, and keep a line full of hashes from taking quadratic time.
        memchr::memchr_iter(b'#', text.as_bytes())
            .take(4)
            .find_map(|position| Self::parse(&text[position..]))
    }
}

/// Many programs print lines that start with "Rank".
fn is_device(text: &str) -> bool {
    let mut words = Words::new(text);
    words.eat("Rank")
        && words.unsigned().is_some()
        && match words.next() {
            Some("Group" | "Pid") => true,
            Some("on") => words.nth(1) == Some("device") && text.contains("[0x"),
            _ => false,
        }
}

fn version(text: &str) -> Option<Marker<'_>> {
    let mut words = Words::new(text);
    let rccl = words.next()? == "rccl-tests";
    if !words.eat("version") {
        return None;
    }
    let tests = words.next();
    let code = words.find_map(|word| {
        let name = word.trim_end_matches(|c: char| c.is_ascii_digit());
        unsigned(&word[name.len()..]).filter(|_| name.ends_with("-library="))
    })?;
    Some(Marker::Version { tests, library: library_version(code), rccl })
}

/// A line in which a process reports that it gave up.
pub(super) struct Failure<'a> {
    /// The line up to the end of the host's name, which may touch an open row's last cell.
    pub lead: &'a str,
    pub rest: &'a str,
    /// A step of the trace up the stack, not the cause.
    pub is_trace: bool,
}

impl<'a> Failure<'a> {
    pub fn find(text: &'a str) -> Option<Self> {
        static MARK: LazyLock<Finder> = LazyLock::new(|| Finder::new(": Test "));
        let Some(position) = MARK.find(text.as_bytes()) else {
            // v1 names no host.
            let v1 = ["NCCL failure ", "Cuda failure "].iter().any(|start| text.starts_with(start));
            return (v1 && text.contains(".cu:")).then_some(Self {
                lead: "",
                rest: text,
                is_trace: false,
            });
        };
        let (lead, rest) = text.split_at(position);
        let mut words = Words::new(&rest[": Test ".len()..]);
        let is_trace = words.eat("failure");
        let reported = is_trace
            || words.eat("timeout")
            || (["NCCL", "RCCL", "CUDA", "HIP"].iter().any(|name| words.eat(name))
                && words.eat("failure"));
        // Other test suites use these words too, but give no place in a CUDA source file.
        if !reported || !words.take(3).any(|place| place.contains(':') && place.contains('.')) {
            return None;
        }
        let host_end = lead.rfind(" pid ").filter(|_| is_trace).unwrap_or(position);
        let (lead, rest) = text.split_at(host_end);
        let names_host = !possible_host(lead).is_empty() && (!is_trace || lead.contains(".. "));
        names_host.then_some(Self { lead, rest, is_trace })
    }
}
