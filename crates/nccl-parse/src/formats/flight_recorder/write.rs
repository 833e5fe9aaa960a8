//! Makes a dump's rows of `comms` and `calls`.

use nccl_analysis::Collective;

use super::entry::Entry;
use super::groups::{Group, Groups};
use super::tensors::spell_dtypes;
use super::tree::Tree;
use crate::table::{CallRow, CommRow, Sink, Table};

const ORIGIN: &str = "flight_recorder";

pub(super) fn comms(groups: &Groups, sink: &mut Sink) {
    for (group, number) in groups.all().iter().zip(0..) {
        let members = group.members.as_deref();
        sink.push(CommRow {
            origin: Some(ORIGIN),
            comm: Some(number),
            comm_id: group.comm_id().as_deref(),
            global_rank: groups.global_rank,
            rank: members.and_then(|members| members.own_rank),
            nranks: members.map(|members| members.count),
            group_name: group.name.as_deref(),
            group_desc: group.description,
            members: members.map(|members| members.runs.as_str()),
            last_enqueued: group.last_enqueued,
            last_started: group.last_started,
            last_completed: group.last_completed,
            ..CommRow::default()
        });
    }
}

pub(super) fn calls(tree: &Tree, entries: &[Entry], groups: &Groups, sink: &mut Sink) {
    if !sink.wants(Table::Calls) {
        return;
    }
    tree.renew_allowance();
    let comm_ids: Vec<Option<String>> = groups.all().iter().map(Group::comm_id).collect();
    // A column that has to be spelt gets a buffer only if it is wanted.
    let buffer = |column| sink.selection().wants_column(Table::Calls, column).then(String::new);
    let mut dtype = buffer("dtype");
    let mut input_shapes = buffer("input_shapes$");
    let mut output_shapes = buffer("output_shapes$");
    let mut frame = buffer("frame$");

    for entry in entries {
        if sink.stopped() {
            return;
        }
        let Entry { operation, inputs, outputs, .. } = entry;
        let group = &groups.all()[entry.group];
        let members = group.members.as_deref();
        let nranks = members.map(|members| members.count);
        let size_bytes = size_bytes(entry, nranks);
        sink.push(CallRow {
            origin: Some(ORIGIN),
            comm: Some(entry.group as i64),
            comm_id: comm_ids[entry.group].as_deref(),
            group_name: group.name.as_deref(),
            global_rank: groups.global_rank,
            rank: operation.own_rank.or_else(|| members?.own_rank),
            nranks,
            record: entry.record,
            seq: entry.seq,
            p2p_seq: entry.p2p_seq,
            op_count: entry.op_count,
            backend: operation.backend,
            operation: Some(operation.name),
            collective: Some(operation.spelling()),
            root: operation.peer,
            batched: Some(entry.is_batched),
            state: entry.state,
            retired: entry.retired,
            input_shapes: input_shapes.as_mut().and_then(|text| inputs.spell_shapes(tree, text)),
            output_shapes: output_shapes.as_mut().and_then(|text| outputs.spell_shapes(tree, text)),
            dtype: dtype.as_mut().and_then(|text| spell_dtypes(tree, [inputs, outputs], text)),
            count: count(entry),
            size_bytes,
            time_us: entry.time_us,
            busbw_gbs: busbw_gbs(entry, size_bytes, nranks),
            enqueued_ns: entry.enqueued_ns,
            seen_started_ns: entry.seen_started_ns,
            seen_completed_ns: entry.seen_completed_ns,
            timeout_ms: entry.timeout_ms,
            frame: frame.as_mut().and_then(|text| entry.frame.map(|frame| frame.spell(text))),
            ..CallRow::default()
        });
    }
}

/// The elements that a log would name: one rank's share, where a buffer is shared out.
fn count(entry: &Entry) -> Option<i64> {
    let (inputs, outputs) = (entry.inputs.elements, entry.outputs.elements);
    match entry.operation.collective {
        // The dump does not say how the buffer is split among the peers.
        Some(Collective::Alltoall | Collective::Alltoallv) => None,
        Some(collective) if collective.counts_per_peer() => share(inputs, outputs),
        _ => inputs.max(outputs),
    }
}

fn size_bytes(entry: &Entry, nranks: Option<i64>) -> Option<i64> {
    let (inputs, outputs) = (entry.inputs.bytes, entry.outputs.bytes);
    match entry.operation.collective {
        // Only the root has the whole buffer.
        Some(collective @ (Collective::Gather | Collective::Scatter)) => {
            collective.size_of_call(share(inputs, outputs)?, nranks)
        }
        _ => inputs.max(outputs),
    }
}

/// The smaller side, unless a rank that is not the root has left that empty.
fn share(inputs: Option<i64>, outputs: Option<i64>) -> Option<i64> {
    inputs.min(outputs).filter(|&smaller| smaller > 0).or(inputs.max(outputs))
}

fn busbw_gbs(entry: &Entry, size_bytes: Option<i64>, nranks: Option<i64>) -> Option<f64> {
    entry.operation.collective?.busbw_gbs(size_bytes? as f64, entry.time_us?, nranks?)
}
