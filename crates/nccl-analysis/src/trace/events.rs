//! The JSON events for one span, in each dialect. Every event begins with its comma.

use super::Dialect;
use super::columns::Span;
use super::json::Json;

/// Where and when a span is drawn.
pub(super) struct Slot {
    pub pid: i64,
    pub tid: i64,
    pub start: i64,
    pub end: i64,
}

fn head<'a, 'b>(json: &'a mut Json<'b>, phase: &str, slot: &Slot, ns: i64) -> &'a mut Json<'b> {
    json.raw(",\n{\"ph\":\"").raw(phase).raw("\",\"ts\":").micros(ns);
    json.raw(",\"pid\":").int(slot.pid).raw(",\"tid\":").int(slot.tid)
}

/// Names a process or a thread.
pub(super) fn name(out: &mut Vec<u8>, what: &str, slot: &Slot, name: &str) {
    let json = &mut Json(out);
    head(json, "M", slot, slot.start).raw(",\"name\":").text(what);
    json.raw(",\"args\":{\"name\":").text(name).raw("}}");
}

fn title(json: &mut Json, span: &Span, decorated: bool) {
    json.raw(",\"name\":");
    match span.event {
        Some(event) if decorated => json.text(&["NPKIT_EVENT_", event, "_ENTRY"].concat()),
        Some(event) => json.text(event),
        None => json.raw("\"event ").int(span.event_id).raw("\""),
    };
    json.raw(if span.gpu { ",\"cat\":\"GPU\"" } else { ",\"cat\":\"CPU\"" });
}

fn end_args(json: &mut Json, span: &Span) {
    json.raw(if span.damaged { ",\"damaged\":true}}" } else { "}}" });
}

pub(super) fn complete(out: &mut Vec<u8>, span: &Span, slot: &Slot) {
    let json = &mut Json(out);
    head(json, "X", slot, slot.start).raw(",\"dur\":").micros(slot.end - slot.start);
    title(json, span, false);
    json.raw(",\"args\":{\"seq\":").int(span.seq).raw(",\"size_bytes\":").int(span.size);
    if span.rsvd != 0 {
        json.raw(",\"rsvd\":").int(span.rsvd);
    }
    if let Some(gbs) = span.gbs {
        json.raw(",\"bandwidth_gbs\":").float(gbs);
    }
    end_args(json, span);
}

pub(super) fn stock_begin(out: &mut Vec<u8>, span: &Span, slot: &Slot, dialect: Dialect) {
    let json = &mut Json(out);
    head(json, "B", slot, slot.start);
    title(json, span, dialect == Dialect::Npkit || !span.gpu);
    let (buffer, rsvd) = match span.gpu {
        true => (",\"buf_idx\":", ",\"rsvd_0\":"),
        false => (",\"channel\":", ",\"slot\":"),
    };
    json.raw(",\"args\":{\"rank\":").int(span.rank).raw(buffer).int(span.buffer);
    json.raw(",\"seq\":").int(span.seq).raw(rsvd).int(span.entry_rsvd);
    json.raw(",\"size_0\":").int(span.entry_size).raw("}}");
}

pub(super) fn stock_end(span: &Span, slot: &Slot) -> Vec<u8> {
    let mut out = Vec::with_capacity(160);
    let json = &mut Json(&mut out);
    head(json, "E", slot, slot.end).raw(",\"args\":{\"size\":").int(span.size);
    if span.gpu {
        json.raw(",\"rsvd\":").int(span.rsvd);
    }
    // The scripts that read this dialect expect a number, and NPKit writes 0 where it has none.
    json.raw(",\"bw (GB/s)\":").float(span.gbs.unwrap_or(0.0));
    end_args(json, span);
    out
}
