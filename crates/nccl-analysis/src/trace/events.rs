//! The JSON events for one span, in each dialect. Every event begins with its comma.
//!
//! The *stock* dialects are those of NPKit's and MSCCL's own generators. Scripts read their keys, so
//! these are kept to the letter.

use super::json::Json;
use super::lanes::Interval;
use super::plan::Dialect;
use super::span::{Side, Span};

/// Where and when a span is drawn.
pub(super) struct Slot {
    pub pid: i64,
    pub tid: i64,
    pub interval: Interval,
}

/// Opens an event with the keys that all have.
fn head(json: &mut Json, phase: &str, slot: &Slot, time_ns: i64) {
    json.raw(",\n{\"ph\":\"").raw(phase).raw("\",\"ts\":").micros(time_ns);
    json.raw(",\"pid\":").int(slot.pid).raw(",\"tid\":").int(slot.tid);
}

/// Names a process or a thread, as `kind` says.
pub(super) fn name(out: &mut Vec<u8>, kind: &str, slot: &Slot, name: &str) {
    let json = &mut Json(out);
    head(json, "M", slot, slot.interval.start);
    json.raw(",\"name\":").text(kind);
    json.raw(",\"args\":{\"name\":").text(name).raw("}}");
}

fn name_and_category(json: &mut Json, span: &Span, dialect: Dialect) {
    let uses_macro_name = match dialect {
        Dialect::Native => false,
        Dialect::Npkit => true,
        Dialect::Msccl => span.side == Side::Cpu,
    };
    json.raw(",\"name\":");
    match span.event {
        Some(event) if uses_macro_name => json.text(&["NPKIT_EVENT_", event, "_ENTRY"].concat()),
        Some(event) => json.text(event),
        None => json.raw("\"event ").int(span.event_id).raw("\""),
    };
    match span.side {
        Side::Gpu => json.raw(",\"cat\":\"GPU\""),
        Side::Cpu => json.raw(",\"cat\":\"CPU\""),
    };
}

/// Closes the arguments and the event.
fn tail(json: &mut Json, span: &Span) {
    if span.damaged {
        json.raw(",\"damaged\":true");
    }
    json.raw("}}");
}

/// The native dialect's one event.
pub(super) fn complete(out: &mut Vec<u8>, span: &Span, slot: &Slot) {
    let Interval { start, end } = slot.interval;
    let json = &mut Json(out);
    head(json, "X", slot, start);
    json.raw(",\"dur\":").micros(end - start);
    name_and_category(json, span, Dialect::Native);
    json.raw(",\"args\":{\"seq\":").int(span.seq);
    json.raw(",\"size_bytes\":").int(span.size_bytes);
    if span.rsvd != 0 {
        json.raw(",\"rsvd\":").int(span.rsvd);
    }
    if let Some(gbs) = span.bandwidth_gbs {
        json.raw(",\"bandwidth_gbs\":").float(gbs);
    }
    tail(json, span);
}

pub(super) fn stock_begin(out: &mut Vec<u8>, span: &Span, slot: &Slot, dialect: Dialect) {
    let (buffer_key, rsvd_key) = match span.side {
        Side::Gpu => (",\"buf_idx\":", ",\"rsvd_0\":"),
        Side::Cpu => (",\"channel\":", ",\"slot\":"),
    };
    let json = &mut Json(out);
    head(json, "B", slot, slot.interval.start);
    name_and_category(json, span, dialect);
    json.raw(",\"args\":{\"rank\":").int(span.owner.rank);
    json.raw(buffer_key).int(span.buffer);
    json.raw(",\"seq\":").int(span.seq);
    json.raw(rsvd_key).int(span.entry_rsvd);
    json.raw(",\"size_0\":").int(span.entry_size_bytes).raw("}}");
}

/// Returned, not written, because it must follow the events of the spans within.
pub(super) fn stock_end(span: &Span, slot: &Slot) -> Vec<u8> {
    let mut out = Vec::with_capacity(160);
    let json = &mut Json(&mut out);
    head(json, "E", slot, slot.interval.end);
    json.raw(",\"args\":{\"size\":").int(span.size_bytes);
    if span.side == Side::Gpu {
        json.raw(",\"rsvd\":").int(span.rsvd);
    }
    // The scripts that read this dialect expect a number, and NPKit writes 0 where it has none.
    json.raw(",\"bw (GB/s)\":").float(span.bandwidth_gbs.unwrap_or(0.0));
    tail(json, span);
    out
}
