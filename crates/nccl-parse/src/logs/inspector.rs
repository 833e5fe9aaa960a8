//! NCCL Inspector's JSON lines: one for each operation that it saw complete.

use std::borrow::Cow;

use chrono::DateTime;
use serde::Deserialize;

use super::operation::Operation;
use super::{Source, row};
use crate::format::{Kind, Output};
use crate::problem::Code;
use crate::table::CallRow;
use crate::text::Piece;

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    header: Header<'a>,
    metadata: Metadata<'a>,
    #[serde(alias = "p2p_perf")]
    coll_perf: Perf<'a>,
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
    #[serde(alias = "p2p_msg_size_bytes")]
    coll_msg_size_bytes: i64,
    #[serde(alias = "p2p_exec_time_us")]
    coll_exec_time_us: Option<f64>,
    #[serde(alias = "p2p_busbw_gbs")]
    coll_busbw_gbs: Option<f64>,
    p2p_peer: Option<i64>,
}

/// Among records, a line that was cut before the name of their format counts too.
pub(super) fn is_record(text: &str, output: &Output) -> bool {
    text.starts_with('{')
        && (text.contains("\"inspector_output") || output.kind == Some(Kind::NcclInspector))
}

pub(super) fn read(piece: Piece, output: &mut Output) {
    output.kind.get_or_insert(Kind::NcclInspector);
    let Line { header, metadata, coll_perf: perf } = match serde_json::from_str(piece.text) {
        Ok(line) => line,
        Err(error) => {
            let message = || format!("expected one whole Inspector record: {error}");
            return output.problems.add(Code::MalformedJson, Some(piece.line), message);
        }
    };
    let operation = Operation::named(&perf.coll);
    let source =
        Source { test: None, line: piece.line, host: Some(&metadata.hostname), pid: metadata.pid };
    output.sink.push(row!(CallRow from source;
        origin: Some("inspector"),
        comm_id: Some(&header.id),
        rank: Some(header.rank),
        nranks: Some(header.n_ranks),
        nnodes: header.nnodes,
        seq: perf.coll_sn,
        collective: Some(operation.map_or(&perf.coll, |known| known.name)),
        root: perf.p2p_peer,
        size_bytes: operation.and_then(|known| known.size(perf.coll_msg_size_bytes, Some(header.n_ranks))),
        time_us: perf.coll_exec_time_us,
        busbw_gbs: perf.coll_busbw_gbs,
        reported_at: metadata.dump_timestamp_us.and_then(DateTime::from_timestamp_micros),
    ));
}
