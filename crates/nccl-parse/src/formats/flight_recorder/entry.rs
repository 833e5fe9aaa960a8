//! One entry of a dump: a call that the process enqueued.

use nccl_analysis::Collective;

use super::frames::{Frame, FrameFinder};
use super::groups::Groups;
use super::key::Key;
use super::tensors::Tensors;
use super::tree::{Tree, Value};
use crate::formats::torch;

/// What the tables call the entry that ends a batch.
const BATCH_END: &str = "coalesced";

pub(super) struct Entry<'t> {
    /// Its group's number in the file.
    pub group: usize,
    pub operation: Operation<'t>,
    pub record: Option<i64>,
    pub seq: Option<i64>,
    pub p2p_seq: Option<i64>,
    pub op_count: Option<i64>,
    pub is_batched: bool,
    pub state: Option<&'t str>,
    pub retired: Option<bool>,
    pub inputs: Tensors<'t>,
    pub outputs: Tensors<'t>,
    pub enqueued_ns: Option<i64>,
    pub seen_started_ns: Option<i64>,
    pub seen_completed_ns: Option<i64>,
    pub time_us: Option<f64>,
    pub timeout_ms: Option<i64>,
    pub frame: Option<Frame<'t>>,
}

/// The parts of a `profiling_name` such as `nccl:all_reduce` or `nccl:recv 1<-0`.
#[derive(Clone, Copy)]
pub(super) struct Operation<'t> {
    pub backend: Option<&'t str>,
    pub name: &'t str,
    pub collective: Option<Collective>,
    /// The writer's and the peer's rank in the group, for a send or receive.
    pub own_rank: Option<i64>,
    pub peer: Option<i64>,
}

impl<'t> Operation<'t> {
    fn parse(text: &'t str) -> Self {
        let (backend, call) = match split_at_byte(text, b':') {
            Some((backend, call)) => (Some(backend), call),
            None => (None, text),
        };
        let (name, ends) = split_at_byte(call, b' ').unwrap_or((call, ""));
        let (own_rank, peer) = split_at_byte(ends, b'-').unwrap_or_default();
        Self {
            backend,
            name,
            collective: torch::collective(name),
            own_rank: own_rank.trim_end_matches('<').parse().ok(),
            peer: peer.trim_start_matches('>').parse().ok(),
        }
    }

    /// The `collective` column.
    pub fn spelling(&self) -> &'t str {
        match self.collective {
            Some(collective) => collective.name(),
            // PyTorch may put the kind of the batch first, as in `ALLGATHER_coalesced`.
            None if self.name.ends_with(BATCH_END) => BATCH_END,
            None => self.name,
        }
    }

    fn is_p2p(&self) -> bool {
        matches!(self.collective, Some(Collective::Send | Collective::Recv))
    }
}

/// Like `split_once`, which takes longer to start than these few bytes take to search.
fn split_at_byte(text: &str, separator: u8) -> Option<(&str, &str)> {
    let position = text.bytes().position(|byte| byte == separator)?;
    Some((&text[..position], &text[position + 1..]))
}

pub(super) struct EntryReader<'t> {
    tree: &'t Tree<'t>,
    frames: FrameFinder<'t>,
}

impl<'t> EntryReader<'t> {
    pub fn new(tree: &'t Tree) -> Self {
        Self { tree, frames: FrameFinder::new(tree) }
    }

    /// `None` if the value names no operation.
    #[inline]
    pub fn read(&mut self, value: Value, groups: &mut Groups<'t>) -> Option<Entry<'t>> {
        let tree = self.tree;
        let fields = tree.fields(value);
        let operation = Operation::parse(tree.text(fields[Key::ProfilingName])?);
        let integer = |key| tree.integer(fields[key]);
        // JSON has 0 where a pickle has `None`.
        let time = |key| integer(key).filter(|&time| time > 0);
        let duration_ms = tree.float(fields[Key::DurationMs]);
        Some(Entry {
            group: groups.number_of(tree, integer(Key::PgId), fields[Key::ProcessGroup]),
            operation,
            record: integer(Key::RecordId),
            seq: integer(Key::CollectiveSeqId),
            p2p_seq: integer(Key::P2pSeqId),
            op_count: integer(Key::OpId),
            is_batched: false,
            state: tree.text(fields[Key::State]),
            retired: tree.boolean(fields[Key::Retired]),
            inputs: Tensors::read(tree, fields[Key::InputSizes], fields[Key::InputDtypes]),
            outputs: Tensors::read(tree, fields[Key::OutputSizes], fields[Key::OutputDtypes]),
            enqueued_ns: time(Key::TimeCreatedNs)
                .or_else(|| time(Key::TimeCreatedUs)?.checked_mul(1000)),
            seen_started_ns: time(Key::TimeDiscoveredStartedNs),
            seen_completed_ns: time(Key::TimeDiscoveredCompletedNs),
            time_us: duration_ms.map(|ms| ms * 1000.0).filter(|us| us.is_finite() && *us > 0.0),
            timeout_ms: integer(Key::TimeoutMs),
            frame: self.frames.find(fields[Key::Frames]),
        })
    }
}

/// A batch's sends and receives share their sequence numbers with each other and with its end.
pub(super) fn mark_batches(entries: &mut [Entry], group_count: usize) {
    let mut latest_by_group: Vec<Option<usize>> = vec![None; group_count];
    for index in 0..entries.len() {
        let Some(earlier_index) = latest_by_group[entries[index].group].replace(index) else {
            continue;
        };
        let (earlier, later) = (&entries[earlier_index], &entries[index]);
        let has_same_numbers =
            later.seq.is_some() && later.seq == earlier.seq && later.p2p_seq == earlier.p2p_seq;
        if !earlier.operation.is_p2p() || !has_same_numbers {
            continue;
        }
        if later.operation.is_p2p() {
            entries[earlier_index].is_batched = true;
            entries[index].is_batched = true;
        } else if later.operation.spelling() == BATCH_END {
            entries[earlier_index].is_batched = true;
        }
    }
}
