//! Reads spans out of a batch of the `npkit_spans` table.

use arrow::array::{Array, BooleanArray, Float64Array, Int64Array, RecordBatch, StringViewArray};
use arrow::error::ArrowError;

pub(super) struct Span<'a> {
    pub file_id: i64,
    pub rank: i64,
    pub gpu: bool,
    pub buffer: i64,
    pub event_id: i64,
    pub event: Option<&'a str>,
    pub seq: i64,
    pub start_ns: Option<i64>,
    pub unanchored_ns: Option<i64>,
    pub duration_ns: Option<i64>,
    pub size: i64,
    pub rsvd: i64,
    pub entry_size: i64,
    pub entry_rsvd: i64,
    pub gbs: Option<f64>,
    pub backfilled: bool,
    pub damaged: bool,
}

fn column<'a, A: 'static>(batch: &'a RecordBatch, name: &str) -> Result<&'a A, ArrowError> {
    let found = batch.column_by_name(name).and_then(|array| array.as_any().downcast_ref());
    found.ok_or_else(|| ArrowError::SchemaError(format!("{name} is missing or of another type")))
}

pub(super) fn spans(batch: &RecordBatch) -> Result<impl Iterator<Item = Span<'_>>, ArrowError> {
    let int = |name| column::<Int64Array>(batch, name);
    let text = |name| column::<StringViewArray>(batch, name);
    let (file_id, rank, buffer) = (int("file_id")?, int("rank")?, int("buffer")?);
    let (event_id, seq, duration) = (int("event_id")?, int("seq")?, int("duration_ns")?);
    let (start, unanchored) = (int("start_ns")?, int("unanchored_ns")?);
    let (size, rsvd) = (int("size_bytes")?, int("rsvd")?);
    let (entry_size, entry_rsvd) = (int("entry_size_bytes")?, int("entry_rsvd")?);
    let (side, event, clock) = (text("side")?, text("event")?, text("clock")?);
    let gbs = column::<Float64Array>(batch, "bandwidth_gbs")?;
    let damaged = column::<BooleanArray>(batch, "damaged")?;
    Ok((0..batch.num_rows()).map(move |row| {
        let optional = |array: &Int64Array| array.is_valid(row).then(|| array.value(row));
        Span {
            file_id: file_id.value(row),
            rank: rank.value(row),
            gpu: side.value(row) == "gpu",
            buffer: buffer.value(row),
            event_id: event_id.value(row),
            event: event.is_valid(row).then(|| event.value(row)),
            seq: seq.value(row),
            start_ns: optional(start),
            unanchored_ns: optional(unanchored),
            duration_ns: optional(duration),
            size: size.value(row),
            rsvd: rsvd.value(row),
            entry_size: entry_size.value(row),
            entry_rsvd: entry_rsvd.value(row),
            gbs: gbs.is_valid(row).then(|| gbs.value(row)),
            backfilled: clock.value(row) == "backfill",
            damaged: damaged.value(row),
        }
    }))
}
