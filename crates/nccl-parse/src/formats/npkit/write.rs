//! Writes a buffer to `npkit_events` and `npkit_spans`.

use std::ops::Range;

use nccl_analysis::clock::Line;
use nccl_analysis::spans::Span;

use super::buffer::{Buffer, Trust};
use super::catalog::Role;
use super::member::Side;
use super::record::Record;
use crate::table::{EventColumns, Key, Sink, SpanRow, Table};

/// Events are by far the most numerous rows, so they are written a column at a time.
pub(super) fn events(buffer: &Buffer, sink: &mut Sink) {
    sink.extend(buffer.records.len(), |columns: &mut EventColumns, first_row, rows| {
        let file = buffer.file;
        let count = rows.len();
        let records = || buffer.records[rows.clone()].iter().map(Record::new);
        columns.rank.set_run(first_row, Some(file.rank), count);
        columns.side.set_run(first_row, Some(file.side.name()), count);
        columns.buffer.set_run(first_row, Some(file.buffer), count);
        columns.position.fill(first_row, rows.clone().map(|row| Some(row as i64)));
        columns.event_id.fill(first_row, records().map(|record| Some(record.id().into())));
        columns.size_bytes.fill(first_row, records().map(|record| Some(record.size())));
        columns.rsvd.fill(first_row, records().map(|record| Some(record.rsvd())));
        columns.ticks.fill(
            first_row,
            records().map(|record| Some(record.stamp()).filter(|&ticks| ticks >= 0)),
        );

        let meanings = &buffer.names.meanings;
        let mut names = vec![None; meanings.len()];
        let mut phases = vec![None; meanings.len()];
        let blank_code = buffer.ids[0].then_some(0);
        for code in buffer.possible_codes().chain(blank_code) {
            names[code] = meanings[code].name.as_deref().map(|name| columns.event.key(name));
            phases[code] = phase(code, meanings[code].role).map(|name| columns.phase.key(name));
        }
        let codes = || buffer.codes[rows.clone()].iter().map(|&code| usize::from(code));
        columns.event.fill(first_row, codes().map(|code| names[code]));
        columns.phase.fill(first_row, codes().map(|code| phases[code]));

        fill_times(buffer, rows, columns, first_row);
    });
}

fn fill_times(buffer: &Buffer, rows: Range<usize>, columns: &mut EventColumns, first_row: usize) {
    let trusts: [Key; 4] = Trust::NAMES.map(|name| columns.clock.key(name));
    columns.time_ns.reserve(first_row + rows.len());
    columns.clock.reserve(first_row + rows.len());
    for (part, line) in stretches(buffer, rows.clone()) {
        let first_row = first_row + part.start - rows.start;
        let basis = buffer.basis(part.start, line);
        let records = || buffer.records[part.clone()].iter().map(Record::new);
        match buffer.file.side {
            // `Buffer::time` keeps this out of line, as few of a GPU's records need it.
            Side::Cpu => {
                let clocks = buffer.clocks;
                columns
                    .time_ns
                    .fill(first_row, records().map(move |record| clocks.time_of(record)));
            }
            Side::Gpu => {
                let time = move |record| Some(buffer.time(record, basis)?.0);
                columns.time_ns.fill(first_row, records().map(time));
            }
        }
        let trust = |record| buffer.time(record, basis).map_or(Trust::None, |(_, trust)| trust);
        columns.clock.fill(first_row, records().map(|record| Some(trusts[trust(record) as usize])));
    }
}

/// Splits rows into parts that each have one line and one basis.
fn stretches(buffer: &Buffer, rows: Range<usize>) -> Vec<(Range<usize>, Option<Line>)> {
    let Some(clock) = &buffer.clock else { return vec![(rows, None)] };
    let first = clock.first_row().clamp(rows.start, rows.end);
    let halves = [rows.start..first, first..rows.end].into_iter();
    halves.flat_map(|half| clock.stretches(half)).map(|(part, line)| (part, Some(line))).collect()
}

fn phase(code: usize, role: Option<Role>) -> Option<&'static str> {
    match role {
        Some(Role::Entry) => Some("entry"),
        Some(Role::Exit) => Some("exit"),
        Some(Role::SyncCpu | Role::SyncGpu) => Some("sync"),
        None => (code == 0).then_some("invalid"),
    }
}

pub(super) fn spans(buffer: &Buffer, sink: &mut Sink) {
    if !sink.wants(Table::NpkitSpans) {
        return;
    }
    // Entries without an exit count too, so that a lost exit does not renumber later calls.
    let mut entries = vec![0; buffer.names.meanings.len()];
    let mut counted = 0;
    let mut spans = buffer.paired.spans.iter().peekable();
    for (rows, line) in stretches(buffer, 0..buffer.records.len()) {
        let basis = buffer.basis(rows.start, line);
        while let Some(span) = spans.next_if(|span| (span.entry as usize) < rows.end) {
            let row = span.entry as usize;
            for &code in &buffer.codes[counted..row] {
                entries[usize::from(code)] += 1;
            }
            counted = row;
            let seq = Some(entries[usize::from(buffer.codes[row])]);
            sink.push(SpanRow { seq, ..measured(buffer, span, line, basis) });
        }
    }
}

#[inline(always)]
fn measured<'a>(
    buffer: &Buffer<'a>,
    span: &Span,
    line: Option<Line>,
    basis: Option<(Line, Trust)>,
) -> SpanRow<'a> {
    let first = span.entry as usize;
    let entry = buffer.record(first);
    let exit = buffer.record(span.exit as usize);
    let (start_ns, trust) = buffer.time(entry, basis).unzip();
    // Both ends on the entry's line: a duration never takes in the step at a sync.
    let on_line = |record: Record| line.map(|line| line.time(record.stamp()));
    let ends = match buffer.file.side {
        Side::Gpu => on_line(entry).zip(on_line(exit)),
        Side::Cpu => start_ns.zip(buffer.time(exit, None).map(|(ns, _)| ns)),
    };
    let duration_ns = ends.map(|(start, end)| end.saturating_sub(start));
    let event = buffer.meaning(first).name.as_deref();
    let transfer_ns = duration_ns.filter(|&ns| ns > 0 && is_byte_count(event, exit.size()));
    SpanRow {
        rank: Some(buffer.file.rank),
        side: Some(buffer.file.side.name()),
        buffer: Some(buffer.file.buffer),
        position: Some(span.entry.into()),
        parent_position: span.parent.map(i64::from),
        event_id: Some(entry.id().into()),
        event,
        seq: None,
        depth: Some(span.depth as i32),
        start_ticks: Some(entry.stamp()),
        start_ns,
        unanchored_ns: on_line(entry).filter(|_| start_ns.is_none()),
        duration_ns,
        size_bytes: Some(exit.size()),
        rsvd: Some(exit.rsvd()),
        entry_size_bytes: Some(entry.size()),
        entry_rsvd: Some(entry.rsvd()),
        bandwidth_gbs: transfer_ns.map(|ns| exit.size() as f64 / ns as f64),
        clock: Some(Trust::NAMES[trust.unwrap_or(Trust::None) as usize]),
        damaged: Some(span.damaged),
    }
}

/// `DEP_CHECK` counts dependencies. A step of 2 GiB or more is a negative length that wrapped; only
/// a whole collective can be that large.
fn is_byte_count(event: Option<&str>, size: i64) -> bool {
    let is_collective =
        |name: &str| ["_RING", "_UPDOWN", "_SPLIT"].iter().any(|end| name.ends_with(end));
    event != Some("DEP_CHECK") && (size < 1 << 31 || event.is_some_and(is_collective))
}
