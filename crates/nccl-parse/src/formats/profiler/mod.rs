//! Traces of PyTorch's profiler, Kineto. Each NCCL kernel becomes a timed row of `calls`.
//!
//! `split` cuts the stream into parts, `trace` keeps what matters of them, and `write` makes the
//! rows. That waits for the file's end, because neither the keys nor the events have an order.

mod arguments;
mod split;
mod trace;
mod write;

use memchr::memmem::find;

use self::split::Splitter;
use self::trace::Trace;
use crate::format::{Claim, Kind, Output};
use crate::input::{CHUNK_BYTES, Input};
use crate::problem::MALFORMED_JSON;
use crate::text::fault::Fault;

const TORCH_PROFILER: Kind = Kind::new("torch_profiler");

/// Keys that only this profiler writes. The last is in its events, which may come first.
const OWN_KEYS: [&str; 4] =
    ["\"deviceProperties\"", "\"distributedInfo\"", "\"baseTimeNanoseconds\"", "\"External id\""];
/// Keys that other Chrome traces, or other documents, have too.
const COMMON_KEYS: [&str; 2] = ["\"traceEvents\"", "\"schemaVersion\""];

pub(super) fn read(input: &mut Input, output: &mut Output) -> Claim {
    if !is_trace(input) {
        return Claim::Declined;
    }
    output.kind = Some(TORCH_PROFILER);
    let mut splitter = Splitter::default();
    let mut trace = Trace::default();
    while !splitter.has_ended() {
        let chunk = input.next_chunk(CHUNK_BYTES);
        if chunk.is_empty() {
            let fault = Fault { line: splitter.line(), reason: "the file ends early".to_owned() };
            output.problems.add_fault(MALFORMED_JSON, &fault);
            break;
        }
        splitter.feed(chunk, |part| trace.add(part, &mut output.problems));
        if splitter.is_over_limit() || trace.is_over_limit() {
            output.problems.add_unreadable(format_args!(
                "it has a value of over 16 MiB or over {} NCCL calls, and the rest is left out",
                trace::MOST_CALLS
            ));
            break;
        }
    }
    if splitter.has_ended() && (splitter.has_rest() || has_text(input)) {
        let fault = Fault { line: splitter.line(), reason: "text follows the trace".to_owned() };
        output.problems.add_fault(MALFORMED_JSON, &fault);
    }
    write::calls(trace, output.sink);
    Claim::Taken
}

fn is_trace(input: &mut Input) -> bool {
    if !input.head().trim_ascii_start().starts_with(b"{") {
        return false;
    }
    let start = input.peek(CHUNK_BYTES);
    let found =
        |keys: &[&str]| keys.iter().filter(|key| find(start, key.as_bytes()).is_some()).count();
    let own = found(&OWN_KEYS);
    own > 1 || (own == 1 && found(&COMMON_KEYS) > 0)
}

/// Reading to the end also lets a compressed file's checksum be checked.
fn has_text(input: &mut Input) -> bool {
    loop {
        let chunk = input.next_chunk(CHUNK_BYTES);
        if chunk.is_empty() {
            return false;
        }
        if !chunk.trim_ascii().is_empty() {
            return true;
        }
    }
}
