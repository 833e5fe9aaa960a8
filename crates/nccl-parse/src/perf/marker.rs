//! The lines around a text table: preamble, headings, footer and failures.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::launch::Parameters;
use super::layout::{Banner, Layout};
use crate::text::debug::{banner_version, host_length};
use crate::text::number::{split_digits, unsigned};
use crate::text::words::{Words, skip_blanks};

pub(super) enum Marker<'a> {
    Version {
        tests: Option<&'a str>,
        library: Option<String>,
        rccl: bool,
    },
    /// rccl-tests' older version line, which comes in the middle of the preamble.
    RcclBuild(&'a str),
    LibraryBanner {
        version: &'a str,
        rccl: bool,
    },
    Name(&'a str),
    Parameters(Parameters),
    Blocking,
    ParallelInit,
    ReducedMaxBytes(i64),
    UsingDevices,
    Device(&'a str),
    Banner(Banner),
    Headings(&'a str),
    Cycle,
    OutOfBounds {
        count: i64,
        failed: bool,
        text: &'a str,
    },
    Average {
        gbs: f64,
        verdict: Option<bool>,
        text: &'a str,
    },
    LastError(&'a str),
}

impl<'a> Marker<'a> {
    /// The leading `#` is optional: v1 omits it, and pasting loses it.
    pub fn parse(text: &'a str) -> Option<Self> {
        let commented = text.starts_with('#');
        let text = skip_blanks(text.trim_start_matches('#'));
        let mut words = Words::new(text);
        let mut phrase = |phrase: &str| {
            words = Words::new(text);
            phrase.split(' ').all(|word| words.eat(word)).then_some(words)
        };
        Some(match Words::new(text).next()? {
            "Rank" if is_device(text) => Marker::Device(text),
            "Device" if commented && text.contains(" -> ") => Marker::Device(text),
            "size" | "bytes" if Layout::begins(text) => Marker::Headings(text),
            "out-of-place" if text.contains("in-place") => Marker::Banner(Banner::Both),
            "out-of-place" => Marker::Banner(Banner::OutOfPlace),
            "in-place" => Marker::Banner(Banner::InPlace),
            "nThread" | "nThread:" | "nThreads:" => Marker::Parameters(parameters(text)?),
            // Without the hash, these two words are no proof of nccl-tests.
            "Using" if commented => phrase("Using devices")
                .filter(|rest| rest.is_empty())
                .map(|_| Marker::UsingDevices)?,
            "Collective" => Marker::Name(phrase("Collective test starting:")?.next()?),
            "nccl-tests" | "rccl-tests" => version(text)?,
            "rccl-tests:" => Marker::RcclBuild(phrase("rccl-tests: Version")?.next()?),
            library @ ("NCCL" | "RCCL") => {
                Marker::LibraryBanner { version: banner_version(text)?, rccl: library == "RCCL" }
            }
            "Out" => {
                let mut rest = phrase("Out of bounds values :")?;
                let count = rest.unsigned()?;
                Marker::OutOfBounds { count, failed: count > 0 || rest.eat("FAILED"), text }
            }
            "Avg" => {
                let mut rest = phrase("Avg bus bandwidth :")?;
                let gbs = rest.float()?;
                let verdict = rest
                    .next()
                    .and_then(|word| matches!(word, "OK" | "FAILED").then_some(word == "OK"));
                Marker::Average { gbs, verdict, text }
            }
            "Reducing" => Marker::ReducedMaxBytes(phrase("Reducing maxBytes to")?.unsigned()?),
            "Blocking" => phrase("Blocking Enabled:").map(|_| Marker::Blocking)?,
            "Parallel" => phrase("Parallel Init Enabled:").map(|_| Marker::ParallelInit)?,
            "Testing" if text.trim_end().ends_with("cycle.") => Marker::Cycle,
            "error:" if commented => Marker::LastError(phrase("error:")?.rest().trim_end()),
            _ => return None,
        })
    }

    /// Finds a marker behind text that is no known prefix.
    pub fn find(text: &'a str) -> Option<Self> {
        // A few tries are enough, and keep a line full of hashes from taking quadratic time.
        memchr::memchr_iter(b'#', text.as_bytes()).take(4).find_map(|at| Self::parse(&text[at..]))
    }
}

/// Many programs print lines that start with "Rank".
fn is_device(text: &str) -> bool {
    let mut words = Words::new(text).skip(1);
    words.next().and_then(unsigned).is_some()
        && match words.next() {
            Some("Group" | "Pid") => true,
            Some("on") => words.nth(1) == Some("device") && text.contains("[0x"),
            _ => false,
        }
}

fn version(text: &str) -> Option<Marker<'_>> {
    let mut words = Words::new(text);
    let rccl = words.next()? == "rccl-tests";
    words.eat("version").then_some(())?;
    let tests = words.next();
    let code = words.find_map(|word| unsigned(word.split_once("-library=")?.1))?;
    Some(Marker::Version { tests, library: library_version(code), rccl })
}

/// Spells out `NCCL_VERSION_CODE`, whose minor field grew a digit in 2.9.
pub(super) fn library_version(code: i64) -> Option<String> {
    let major = if code < 10_000 { 1000 } else { 10_000 };
    (code >= 1000).then(|| format!("{}.{}.{}", code / major, code % major / 100, code % 100))
}

fn parameters(text: &str) -> Option<Parameters> {
    let mut found = Parameters::default();
    let mut words = Words::new(text);
    let mut previous = "";
    while let Some(word) = words.next() {
        let key = word.trim_end_matches(':');
        let field = match (previous, key) {
            (_, "nThread" | "nThreads") => &mut found.nthreads,
            (_, "nGpus") => &mut found.ngpus,
            (_, "minBytes") => &mut found.min_bytes,
            (_, "maxBytes") => &mut found.max_bytes,
            ("warmup", "iters") | (_, "warmupIters") => &mut found.warmup_iters,
            ("agg", "iters") | (_, "aggIters") => &mut found.agg_iters,
            (_, "iters") => &mut found.iters,
            (_, "validation") => &mut found.validation,
            (_, "graph") => &mut found.graph,
            (_, "unalign") => &mut found.unalign,
            (_, "step") if words.clone().next()?.ends_with("(bytes)") => &mut found.step_bytes,
            (_, "step") => &mut found.step_factor,
            _ => {
                previous = key;
                continue;
            }
        };
        *field = words.read(|value| unsigned(split_digits(value).0));
        previous = "";
    }
    found.min_bytes.map(|_| found)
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
        let Some(at) = MARK.find(text.as_bytes()) else {
            // v1 names no host.
            let v1 = ["NCCL failure ", "Cuda failure "].iter().any(|start| text.starts_with(start));
            return (v1 && text.contains(".cu:")).then_some(Self {
                lead: "",
                rest: text,
                is_trace: false,
            });
        };
        let (lead, rest) = text.split_at(at);
        let mut words = Words::new(&rest[7..]);
        let is_trace = words.eat("failure");
        let reported = is_trace
            || words.eat("timeout")
            || (["NCCL", "RCCL", "CUDA", "HIP"].iter().any(|name| words.eat(name))
                && words.eat("failure"));
        // Other test suites use these words too, but give no place in a CUDA source file.
        if !reported || !words.take(3).any(|place| place.contains(':') && place.contains('.')) {
            return None;
        }
        let host_end = lead.rfind(" pid ").filter(|_| is_trace).unwrap_or(at);
        let (lead, rest) = text.split_at(host_end);
        (host_length(lead) > 0 && (!is_trace || lead.contains(".. "))).then_some(Self {
            lead,
            rest,
            is_trace,
        })
    }
}
