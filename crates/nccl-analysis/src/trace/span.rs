//! One row of the `npkit_spans` table, and the reading of a batch row by row.

use arrow::array::{Array, BooleanArray, Float64Array, RecordBatch};

use super::columns::{Ints, Texts, column};
use super::plan::RankId;
use crate::error::Error;

/// Who recorded a span.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Side {
    /// A proxy thread, whose spans overlap freely.
    Cpu,
    /// A block of a kernel, whose spans nest.
    Gpu,
}

/// The fields mean what the table's columns do.
pub(super) struct Span<'a> {
    pub owner: RankId,
    pub side: Side,
    pub buffer: i64,
    pub event_id: i64,
    pub event: Option<&'a str>,
    pub seq: i64,
    pub start_ns: Option<i64>,
    pub unanchored_ns: Option<i64>,
    pub duration_ns: Option<i64>,
    pub size_bytes: i64,
    pub rsvd: i64,
    pub entry_size_bytes: i64,
    pub entry_rsvd: i64,
    pub bandwidth_gbs: Option<f64>,
    /// Its time was worked out backwards, from a later clock sync.
    pub backfilled: bool,
    pub damaged: bool,
}

pub(super) fn read(batch: &RecordBatch) -> Result<impl Iterator<Item = Span<'_>>, Error> {
    let file_id = Ints::of(batch, "file_id")?;
    let rank = Ints::of(batch, "rank")?;
    let side = Texts::of(batch, "side")?;
    let buffer = Ints::of(batch, "buffer")?;
    let event_id = Ints::of(batch, "event_id")?;
    let event = Texts::of(batch, "event")?;
    let seq = Ints::of(batch, "seq")?;
    let start_ns = Ints::of(batch, "start_ns")?;
    let unanchored_ns = Ints::of(batch, "unanchored_ns")?;
    let duration_ns = Ints::of(batch, "duration_ns")?;
    let size_bytes = Ints::of(batch, "size_bytes")?;
    let rsvd = Ints::of(batch, "rsvd")?;
    let entry_size_bytes = Ints::of(batch, "entry_size_bytes")?;
    let entry_rsvd = Ints::of(batch, "entry_rsvd")?;
    let bandwidth_gbs = column::<Float64Array>(batch, "bandwidth_gbs")?;
    let clock = Texts::of(batch, "clock")?;
    let damaged = column::<BooleanArray>(batch, "damaged")?;
    Ok((0..batch.num_rows()).map(move |row| Span {
        owner: RankId { file_id: file_id.value(row), rank: rank.value(row) },
        side: if side.get(row) == Some("gpu") { Side::Gpu } else { Side::Cpu },
        buffer: buffer.value(row),
        event_id: event_id.value(row),
        event: event.get(row),
        seq: seq.value(row),
        start_ns: start_ns.get(row),
        unanchored_ns: unanchored_ns.get(row),
        duration_ns: duration_ns.get(row),
        size_bytes: size_bytes.value(row),
        rsvd: rsvd.value(row),
        entry_size_bytes: entry_size_bytes.value(row),
        entry_rsvd: entry_rsvd.value(row),
        bandwidth_gbs: bandwidth_gbs.is_valid(row).then(|| bandwidth_gbs.value(row)),
        backfilled: clock.get(row) == Some("backfill"),
        damaged: damaged.value(row),
    }))
}
