//! The dumps of PyTorch's flight recorder: one process's latest calls, and its process groups.
//!
//! `pickle` and `json` turn the two forms into one `tree` of values. From that, `entry` reads the
//! calls and `groups` the process groups, whatever PyTorch's version, and `write` makes their rows.

mod entry;
mod file_name;
mod frames;
mod groups;
mod json;
mod key;
mod pickle;
mod tensors;
mod tree;
mod write;

use memchr::memmem::find;

use crate::format::{Claim, Kind, Output};
use crate::input::Input;
use crate::problem::{Code, MALFORMED_JSON, Problems};
use entry::{Entry, EntryReader};
use groups::Groups;
use key::Key;
use tree::{Fields, MOST_VALUES, Parsed, Stop, Tree, Value};

const FLIGHT_RECORDER: Kind = Kind::new("flight_recorder");
const MALFORMED_PICKLE: Code = Code::warning("malformed_pickle");
const UNSAFE_PICKLE: Code = Code::warning("unsafe_pickle");
const UNREADABLE_ENTRY: Code = Code::warning("unreadable_entry");
const UNKNOWN_RANK: Code = Code::warning("unknown_rank");

const MOST_BYTES: usize = 1 << 28;
/// A key that only dumps have must lie so near the start. A long stack can come before the first.
const START_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Pickle,
    Json,
}

pub(super) fn read(input: &mut Input, output: &mut Output) -> Claim {
    let has_dump_name = file_name::is_dump_name(output.sink.file());
    let form = match input.head() {
        head if json::may_open_dump(head) => Form::Json,
        head if pickle::has_header(head) => Form::Pickle,
        head if has_dump_name && pickle::may_lack_header(head) => Form::Pickle,
        _ => return Claim::Declined,
    };
    if !has_dump_name && !mentions_dump_keys(input.peek(START_BYTES)) {
        return Claim::Declined;
    }

    let bytes = input.peek(MOST_BYTES + 1);
    let is_too_long = bytes.len() > MOST_BYTES;
    let bytes = &bytes[..bytes.len().min(MOST_BYTES)];
    let mut parsed = match form {
        Form::Pickle => pickle::parse(bytes),
        Form::Json => json::parse(bytes),
    };
    if is_too_long {
        parsed.stop = Some(Stop::OverLimit);
    }
    // What is left of a broken dump may show nothing. Then its name decides.
    let is_broken_dump = has_dump_name && parsed.stop.is_some();
    if !is_broken_dump && !is_dump(&parsed) {
        return Claim::Declined;
    }

    output.kind = Some(FLIGHT_RECORDER);
    output.is_told_by_name = true;
    if let Some(stop) = &parsed.stop {
        report_stop(stop, form, &mut output.problems);
    }
    read_dump(&parsed, output);
    Claim::Taken
}

/// A cheap first look, which spares checkpoints and other files being parsed.
fn mentions_dump_keys(start: &[u8]) -> bool {
    let has = |key: &str| find(start, key.as_bytes()).is_some();
    ["comm_lib_version", "pg_config", "profiling_name"].into_iter().any(has)
        || (has("entries") && has("version"))
}

fn is_dump(parsed: &Parsed) -> bool {
    let Parsed { tree, root, stop } = parsed;
    let top = tree.fields(*root);
    let has_groups = top.has(Key::PgConfig) && (top.has(Key::Version) || top.has(Key::Entries));
    let first_entry = listed_entries(parsed, &top).first();
    let has_calls = first_entry.is_some_and(|&entry| tree.fields(entry).has(Key::ProfilingName));
    let asks_for_code = matches!(stop, Some(Stop::AsksForCode { .. }));
    let has_dump_outline = top.has(Key::Entries) && top.has(Key::Version);
    has_groups || has_calls || top.has(Key::CommLibVersion) || (asks_for_code && has_dump_outline)
}

/// In PyTorch 2.2 the list of entries is the whole dump.
fn listed_entries<'t>(parsed: &'t Parsed, top: &Fields) -> &'t [Value] {
    match parsed.root {
        Value::List(_) => parsed.tree.items(parsed.root),
        _ => parsed.tree.items(top[Key::Entries]),
    }
}

fn report_stop(stop: &Stop, form: Form, problems: &mut Problems) {
    match stop {
        Stop::Broken(reason) => {
            let code = if form == Form::Json { MALFORMED_JSON } else { MALFORMED_PICKLE };
            problems.add(code, None, || format!("kept the entries before this fault: {reason}"));
        }
        Stop::AsksForCode { offset } => problems.add(UNSAFE_PICKLE, None, || {
            format!(
                "at byte {offset} it asks to import or call something, which no dump does; \
                 nothing was run, and the rest is left out"
            )
        }),
        Stop::OverLimit => problems.add_unreadable(format_args!(
            "it has over 256 MiB or {MOST_VALUES} values, and the rest is left out"
        )),
    }
}

fn read_dump(parsed: &Parsed, output: &mut Output) {
    let tree = &parsed.tree;
    let top = tree.fields(parsed.root);
    let global_rank = file_name::rank(output.sink.file());
    let mut groups = Groups::new(tree, top[Key::PgConfig], global_rank);
    let mut listed = listed_entries(parsed, &top);
    // Where a pickle broke off, the makings of its next entry may lie at the end.
    while parsed.stop.is_some()
        && let [earlier @ .., last] = listed
        && tree.pairs(*last).is_empty()
    {
        listed = earlier;
    }
    let entries = read_entries(tree, listed, &mut groups, &mut output.problems);
    groups.add_statuses(tree, top[Key::PgStatus]);
    if tree.is_exhausted() {
        output.problems.add_unreadable(
            "it repeats shared values to many times its size, and the rest is left out",
        );
    }

    match global_rank {
        None => output.problems.add(UNKNOWN_RANK, None, || {
            "expected the rank as the last number in the file's name, as in nccl_trace_rank_3"
                .to_owned()
        }),
        Some(rank) if groups.exclude_writer() => output.problems.add(UNKNOWN_RANK, None, || {
            format!("the file's name says rank {rank}, which is in none of the dump's groups")
        }),
        Some(_) => {}
    }
    write::comms(&groups, output.sink);
    write::calls(tree, &entries, &groups, output.sink);
}

fn read_entries<'t>(
    tree: &'t Tree,
    listed: &[Value],
    groups: &mut Groups<'t>,
    problems: &mut Problems,
) -> Vec<Entry<'t>> {
    let mut reader = EntryReader::new(tree);
    let mut entries = Vec::with_capacity(listed.len().min(1 << 16));
    for (index, &value) in listed.iter().enumerate() {
        let entry = reader.read(value, groups);
        if tree.is_exhausted() {
            break;
        }
        match entry {
            Some(entry) => entries.push(entry),
            None => problems.add(UNREADABLE_ENTRY, None, || {
                format!("expected a profiling_name in entries[{index}]")
            }),
        }
    }
    entry::mark_batches(&mut entries, groups.all().len());
    entries
}
