//! The file that nccl-tests writes for `-J`: one object, which holds one launch.

use memchr::memmem::find;
use nccl_analysis::Collective;
use serde_json::Value;

use super::devices::{Device, without_serial};
use super::infer::from_program;
use super::launch::{End, Launch, SavedAs};
use super::parameters::{Parameters, library_version};
use super::row::{self, Check, Half, Row, Spread, Time, Trailer};
use super::{codes, write};
use crate::format::{Claim, Kind, Output};
use crate::formats::document::Document;
use crate::input::Input;
use crate::problem::MALFORMED_JSON;
use crate::secrets;
use crate::text::json::{self, Repaired, boolean, integer, items, number};
use crate::text::number::local_time;

/// A tool that rewrites the file may put any of these first.
const KEYS: [&str; 11] = [
    "version",
    "start_time",
    "args",
    "env",
    "nccl_version",
    "config",
    "results",
    "out_of_bounds",
    "average_bus_band",
    "errors",
    "end_time",
];

/// A cheap first look, which spares other JSON files being parsed.
fn may_be_ours(head: &[u8]) -> bool {
    let Some(body) = head.trim_ascii_start().strip_prefix(b"{") else { return false };
    let has = |key: &str| find(head, key.as_bytes()).is_some();
    let first = body.trim_ascii_start().strip_prefix(b"\"").unwrap_or_default();
    // The environment can fill the head, so it has to count as a sign too.
    let signs = [
        "_perf\"",
        "\"env\"",
        "\"nccl_version\"",
        "\"aggregated_iterations\"",
        "\"device_hex\"",
        "\"bus_bw\"",
        "\"out_of_bounds\"",
        "\"average_bus_band",
    ];
    let has_command = has("\"args\"") && (has("\"start_time\"") || has("\"average_bus_band"));
    let opens_with_key = KEYS.iter().any(|key| first.starts_with(key.as_bytes()));
    has_command || (opens_with_key && signs.into_iter().any(has))
}

pub(crate) fn read(input: &mut Input, output: &mut Output) -> Claim {
    if !may_be_ours(input.head()) {
        return Claim::Declined;
    }
    let document = Document::peek(input);
    let Repaired { value: root, fault } = json::parse(&document.text, 2);
    let named = root["args"][0].as_str().and_then(from_program);
    let has_results = || items(&root["results"]).any(|entry| measured(entry).is_some());
    let is_versioned =
        !root["nccl_version"].is_null() && (!root["args"].is_null() || has_results());
    if !is_versioned && named.and_then(Collective::from_name).is_none() {
        return Claim::Declined;
    }
    output.kind = Some(Kind::new("nccl_tests_json"));
    let mut launch = header(&root);
    launch.named = named.map(str::to_owned);
    for (index, entry) in items(&root["results"]).enumerate() {
        match measured(entry) {
            Some(row) => launch.push(row),
            None => output.problems.add(codes::UNREADABLE_ROW, None, || {
                format!("expected a size, a type and measurements in results[{index}]")
            }),
        }
    }
    footer(&root, &mut launch);
    if let Some(fault) = &fault {
        output.problems.add_fault(MALFORMED_JSON, fault);
    }
    write::finish(launch, 0, output);
    document.report_limit(&mut output.problems);
    Claim::Taken
}

fn header(root: &Value) -> Launch {
    let config = &root["config"];
    let setting = |key: &str| integer(&config[key]);
    let mut launch = Launch::new(SavedAs::Json, None);
    launch.nccl_version = integer(&root["nccl_version"]).and_then(library_version);
    launch.local_time = root["start_time"]
        .as_str()
        .and_then(|text| text.split_once(' '))
        .and_then(|(date, time)| local_time(date, time));
    // The list is the process's whole environment, secrets and all.
    let is_ours = |entry: &&str| entry.starts_with("NCCL_") || entry.starts_with("RCCL_");
    launch.environment = root["env"].as_array().map(|all| {
        all.iter().filter_map(Value::as_str).filter(is_ours).map(secrets::mask_variable).collect()
    });
    launch.parameters = Some(Parameters {
        nthreads: setting("nthreads"),
        ngpus: setting("ngpus"),
        min_bytes: setting("minimum_bytes"),
        max_bytes: setting("maximum_bytes"),
        step_factor: setting("step_factor"),
        step_bytes: setting("step_bytes"),
        warmup_iters: setting("warmup_iters"),
        iters: setting("iterations"),
        agg_iters: setting("aggregated_iterations"),
        validation: setting("validation"),
        graph: setting("graph"),
        unalign: setting("unalign"),
    });
    launch.blocking = boolean(&config["blocking_collectives"]);
    launch.parallel_init = boolean(&config["parallel_init"]);
    launch.devices = items(&config["devices"]).filter_map(device).collect();
    launch
}

fn device(entry: &Value) -> Option<Device> {
    let text = |key: &str| entry[key].as_str().map(str::trim).filter(|text| !text.is_empty());
    Some(Device {
        rank: integer(&entry["rank"])?,
        group: integer(&entry["group"]),
        pid: integer(&entry["pid"]),
        host: text("hostname").map(Into::into),
        device: integer(&entry["device"]),
        bus_id: text("device_hex").map(Into::into),
        gpu: text("device_info").map(without_serial).map(Into::into),
    })
}

fn measured(entry: &Value) -> Option<Row> {
    let row = Row {
        size: integer(&entry["size"])?,
        count: integer(&entry["count"]),
        dtype: row::name(entry["type"].as_str()?.trim()),
        redop: entry["redop"].as_str().map(str::trim).filter(|op| !op.is_empty()).map(row::name),
        root: integer(&entry["root"]),
        out_of_place: half(&entry["out_of_place"], &entry["out_of_place_per_iter"]),
        in_place: half(&entry["in_place"], &entry["in_place_per_iter"]),
        trailer: tuning(&entry["tuning"]).map(Box::new),
        ..Row::default()
    };
    let given = ["out_of_place", "in_place"].iter().filter(|key| !entry[**key].is_null()).count();
    (given > 0 && row.halves().count() == given).then_some(row)
}

/// What `-U 1` adds to a result.
fn tuning(cells: &Value) -> Option<Trailer> {
    let name = |key: &str| cells[key].as_str().map(str::trim).and_then(row::tuning_name);
    cells.is_object().then(|| Trailer {
        algorithm: name("algo"),
        protocol: name("proto"),
        channels: integer(&cells["#channels"]).filter(|&channels| channels >= 0),
        local_time: None,
    })
}

fn half(cells: &Value, per_iteration: &Value) -> Option<Half> {
    let spread = per_iteration.is_object().then(|| Spread {
        min_us: number(&per_iteration["min_us"]),
        max_us: number(&per_iteration["max_us"]),
        p99_us: number(&per_iteration["p99_us"]),
        cv_percent: number(&per_iteration["cv_pct"]),
    });
    let time = match number(&cells["time"]) {
        Some(us) => Time::Operation(us),
        None => Time::Launch(number(&cells["cpu_time"])?),
    };
    let wrong = integer(&cells["nwrong"]).filter(|&count| count >= 0);
    Some(Half {
        time,
        algbw: number(&cells["alg_bw"])?,
        busbw: number(&cells["bus_bw"])?,
        check: wrong.map_or(Check::Unchecked, Check::Wrong),
        per_iteration: spread.map(Box::new),
    })
}

fn footer(root: &Value, launch: &mut Launch) {
    // Both keys were misspelt through 2.17.8.
    let average = root.get("average_bus_bandwidth").unwrap_or(&root["average_bus_bandwidith"]);
    let gbs = number(average.get("bandwidth").unwrap_or(&average["bandwidith"]));
    let bounds = &root["out_of_bounds"];
    launch.averages.extend(gbs);
    launch.out_of_bounds = integer(&bounds["count"]);
    if let Some(count) =
        launch.out_of_bounds.filter(|&count| count > 0 || boolean(&bounds["okay"]) == Some(false))
    {
        launch.fail(&format!("Out of bounds values : {count} FAILED"));
    }
    if let (Some(gbs), Some(false)) = (gbs, boolean(&average["okay"])) {
        launch.fail(&format!("Avg bus bandwidth : {gbs} FAILED"));
    }
    if !bounds["okay"].is_null() && !average["okay"].is_null() {
        launch.end = End::Reached;
    }
    launch.last_error = items(&root["errors"])
        .filter_map(Value::as_str)
        .find(|text| !text.is_empty())
        .map(str::to_owned);
}
