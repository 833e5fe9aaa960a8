//! NCCL Inspector's JSON lines: one for each operation that it saw complete. They go to `calls`.

use std::borrow::Cow;

use chrono::DateTime;
use nccl_analysis::Collective;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Number;

use crate::format::{Claim, Kind, Output};
use crate::formats::log::source::{Source, row};
use crate::problem::MALFORMED_JSON;
use crate::table::{CallRow, Sink};
use crate::text::piece::Piece;

const NCCL_INSPECTOR: Kind = Kind::new("nccl_inspector");
/// Far above any link, and far below what a wrapped size gives.
const MOST_BUSBW_GBS: f64 = 1e6;

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    header: Header<'a>,
    metadata: Metadata<'a>,
    #[serde(alias = "p2p_perf")]
    coll_perf: Option<Perf<'a>>,
    /// From format 4.1, a record may describe the dump or a proxy, and no operation.
    #[serde(alias = "proxy_trace")]
    dump_stats: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Header<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
    rank: i64,
    n_ranks: i64,
    nnodes: Option<i64>,
}

#[derive(Deserialize)]
struct Metadata<'a> {
    #[serde(borrow)]
    hostname: Cow<'a, str>,
    pid: Option<i64>,
    dump_timestamp_us: Option<i64>,
}

#[derive(Deserialize)]
struct Perf<'a> {
    #[serde(borrow, alias = "p2p")]
    coll: Cow<'a, str>,
    #[serde(alias = "p2p_sn")]
    coll_sn: Option<i64>,
    /// It may be a negative number printed unsigned.
    #[serde(alias = "p2p_msg_size_bytes")]
    coll_msg_size_bytes: Number,
    #[serde(alias = "p2p_exec_time_us")]
    coll_exec_time_us: Option<f64>,
    #[serde(alias = "p2p_busbw_gbs")]
    coll_busbw_gbs: Option<f64>,
    p2p_peer: Option<i64>,
}

pub(super) fn read(piece: Piece, output: &mut Output) -> Claim {
    let text = piece.text;
    // Among records, a line that was cut before the name of their format counts too.
    let is_record = text.starts_with('{')
        && (text.contains("\"inspector_output") || output.kind == Some(NCCL_INSPECTOR));
    if !is_record {
        return Claim::Declined;
    }
    output.kind.get_or_insert(NCCL_INSPECTOR);
    match serde_json::from_str(text) {
        Ok(Line { coll_perf: None, dump_stats: None, .. }) => {
            output.problems.add(MALFORMED_JSON, Some(piece.line), || {
                "expected coll_perf, p2p_perf or dump_stats in an Inspector record".to_owned()
            });
        }
        Ok(record) => write(record, piece.line, output.sink),
        Err(error) => output.problems.add(MALFORMED_JSON, Some(piece.line), || {
            format!("expected one whole Inspector record: {error}")
        }),
    }
    Claim::Taken
}

fn write(record: Line, line: i64, sink: &mut Sink) {
    let Line { header, metadata, coll_perf: Some(perf), .. } = record else { return };
    let bytes = perf.coll_msg_size_bytes.as_i64();
    let busbw_gbs = perf.coll_busbw_gbs.filter(|&gbs| bytes.is_some() || gbs < MOST_BUSBW_GBS);
    let collective = Collective::from_logged(&perf.coll);
    let size_bytes =
        collective.and_then(|collective| collective.size_of_call(bytes?, Some(header.n_ranks)));
    let source = Source { test: None, line, host: Some(&metadata.hostname), pid: metadata.pid };
    sink.push(row!(CallRow from source;
        origin: Some("inspector"),
        comm_id: Some(&header.id),
        rank: Some(header.rank),
        nranks: Some(header.n_ranks),
        nnodes: header.nnodes,
        seq: perf.coll_sn,
        collective: Some(collective.map_or(&perf.coll, |collective| collective.name())),
        root: perf.p2p_peer,
        size_bytes,
        time_us: perf.coll_exec_time_us,
        busbw_gbs,
        reported_at: metadata.dump_timestamp_us.and_then(DateTime::from_timestamp_micros),
    ));
}
