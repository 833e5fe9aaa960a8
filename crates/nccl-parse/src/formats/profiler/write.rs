//! Turns a trace's kernels into rows of `calls`, in the order of their starts.

use std::collections::HashMap;
use std::sync::LazyLock;

use nccl_analysis::Collective;
use regex::Regex;

use super::arguments::Arguments;
use super::trace::{Kernel, Trace};
use crate::table::{CallRow, Sink};
use crate::text::pattern::pattern;

/// TensorBoard's handler names a trace `HOST_PID.TIME.pt.trace.json`.
static FILE_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|/)([^/]+)_([0-9]+)\.[0-9]+\.pt\.trace\.json[^/]*$"));
/// Without a base time, a start below this (in 2001) counts from some unknown moment.
const EARLIEST_UNIX_US: f64 = 1e15;

/// Calls that are numbered together.
#[derive(PartialEq, Eq, Hash)]
struct Series<'a> {
    group: Option<&'a str>,
    nranks: Option<i64>,
    /// Not all ranks make these, so they must not renumber the collectives.
    is_point_to_point: bool,
}

pub(super) fn calls(mut trace: Trace, sink: &mut Sink) {
    trace.kernels.sort_by(|first, second| first.start_us.total_cmp(&second.start_us));
    let host = host_in(sink.file(), trace.pid);
    let mut counts: HashMap<Series, i64> = HashMap::new();
    for kernel in &trace.kernels {
        let mut row = CallRow {
            line: Some(kernel.line),
            host: host.as_deref(),
            pid: trace.pid,
            origin: Some("profiler"),
            global_rank: trace.global_rank,
            world_size: trace.world_size,
            collective: kernel.named_for.map(Collective::name),
            start_ns: unix_ns(kernel.start_us, trace.base_time_ns),
            time_us: Some(kernel.time_us),
            ..CallRow::default()
        };
        let enqueued = enqueued_as(kernel, &trace);
        let Some(arguments) = kernel.arguments.as_ref().or(enqueued) else {
            sink.push(row);
            continue;
        };
        let name = arguments.group.as_deref();
        let group = name.and_then(|name| trace.groups.get(name));
        // The groups that one split makes can share a name.
        let comm_id = match name.zip(group.and_then(|group| group.leader)) {
            Some((name, leader)) => Some(format!("{name}/{leader}")),
            None => name.map(str::to_owned),
        };
        row.group_name = name;
        row.comm_id = comm_id.as_deref();
        row.nranks = arguments.nranks.or(group.map(|group| group.size));
        row.rank = group.and_then(|group| group.rank).or(enqueued.and_then(|call| call.rank));
        row.root = arguments.peer;

        let collective = arguments.collective.or(kernel.named_for);
        let is_point_to_point =
            matches!(collective, Some(Collective::Send | Collective::Recv | Collective::Sendrecv));
        let series = Series { group: name, nranks: row.nranks, is_point_to_point };
        let count = counts.entry(series).or_default();
        row.seq = arguments.seq.or(Some(*count));
        *count += 1;

        if let Some(collective) = collective {
            add_sizes(&mut row, collective, arguments);
        }
        sink.push(row);
    }
}

/// The call that has the kernel's external id, unless the kernel cannot be that call's.
fn enqueued_as<'a>(kernel: &Kernel, trace: &'a Trace) -> Option<&'a Arguments> {
    let call = trace.enqueued.get(&kernel.external_id?)?;
    // All-to-alls, gathers and scatters are made of sends and receives.
    let serves_any = matches!(kernel.named_for, None | Some(Collective::Sendrecv));
    (serves_any || kernel.named_for == call.collective).then_some(call)
}

fn add_sizes(row: &mut CallRow, collective: Collective, arguments: &Arguments) {
    row.collective = Some(collective.name());
    row.dtype = arguments.dtype.map(|dtype| dtype.name);
    let Some(elements) = arguments.elements else { return };
    row.count = match collective {
        Collective::Alltoallv => None,
        _ if collective.counts_per_peer() => {
            row.nranks.filter(|nranks| elements % nranks == 0).map(|nranks| elements / nranks)
        }
        _ => Some(elements),
    };
    row.size_bytes = arguments.dtype.and_then(|dtype| elements.checked_mul(dtype.bytes));
    if let (Some(size), Some(time_us), Some(nranks)) = (row.size_bytes, row.time_us, row.nranks) {
        row.busbw_gbs = collective.busbw_gbs(size as f64, time_us, nranks);
    }
}

/// A name that the user chose, such as `rank_3`, has the same form. The pid tells them apart.
fn host_in(file: &str, pid: Option<i64>) -> Option<String> {
    let (_, [host, named_pid]) = FILE_NAME.captures(file)?.extract();
    (named_pid.parse() == Ok(pid?)).then(|| host.to_owned())
}

/// A float cannot hold the sum, so the whole microseconds are added as integers.
fn unix_ns(start_us: f64, base_time_ns: Option<i64>) -> Option<i64> {
    let base_time_ns = base_time_ns.or((start_us >= EARLIEST_UNIX_US).then_some(0))?;
    let whole_ns = (start_us.trunc() as i64).checked_mul(1000)?;
    let fraction_ns = (start_us.fract() * 1e3).round() as i64;
    base_time_ns.checked_add(whole_ns)?.checked_add(fraction_ns)
}
