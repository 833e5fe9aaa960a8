//! The file that nccl-tests writes for `-J`.

use std::io::{self, BufRead};

use memchr::memmem::find;
use serde_json::Value;

use super::devices::Device;
use super::infer::from_program;
use super::json_repair::{self, Repaired, integer, number};
use super::launch::{End, Launch, Parameters, SavedAs};
use super::marker::library_version;
use super::row::{self, Check, Half, Row, Time};
use crate::format::{Format, Kind, Output};
use crate::problem::Code;
use crate::secrets;
use crate::text::number::local_time;

pub(crate) const FORMAT: Format = Format { recognises, read };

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

fn recognises(head: &[u8]) -> bool {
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
    (has("\"args\"") && (has("\"start_time\"") || has("\"average_bus_band")))
        || (KEYS.iter().any(|key| first.starts_with(key.as_bytes())) && signs.into_iter().any(has))
}

fn read(input: &mut dyn BufRead, output: &mut Output) -> io::Result<()> {
    let (text, result) = json_repair::read_text(input);
    let Repaired { value: root, damage } = json_repair::parse(&text, 2);
    let named = root["args"][0].as_str().and_then(from_program);
    let versioned = !root["nccl_version"].is_null()
        && (!root["args"].is_null() || items(&root["results"]).any(|row| measured(row).is_some()));
    if !versioned && named.and_then(nccl_analysis::Collective::from_name).is_none() {
        return result;
    }
    output.kind = Some(Kind::NcclTestsJson);
    let mut launch = header(&root);
    launch.named = named.map(str::to_owned);
    for (index, entry) in items(&root["results"]).enumerate() {
        match measured(entry) {
            Some(row) => launch.push(row),
            None => output.problems.add(Code::UnreadableRow, None, || {
                format!("expected a size, a type and measurements in results[{index}]")
            }),
        }
    }
    footer(&root, &mut launch);
    if let Some((line, reason)) = damage {
        output.problems.add_fault(Code::MalformedJson, line, &reason);
    }
    launch.finish(0, output);
    result
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn flag(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| value.as_str()?.parse().ok())
}

fn header(root: &Value) -> Launch {
    let config = &root["config"];
    let setting = |key: &str| integer(&config[key]);
    let mut launch = Launch::new(SavedAs::Json, None);
    launch.nccl_version = integer(&root["nccl_version"]).and_then(library_version);
    launch.local_time = root["start_time"]
        .as_str()
        .and_then(|text| text.split_once(' '))
        .and_then(|(d, t)| local_time(d, t));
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
    launch.blocking = flag(&config["blocking_collectives"]);
    launch.parallel_init = flag(&config["parallel_init"]);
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
        gpu: text("device_info").map(Into::into),
    })
}

fn measured(entry: &Value) -> Option<Row> {
    let half = |key: &str, per_iteration: &str| {
        let (cells, spread) = (&entry[key], &entry[per_iteration]);
        let spread = spread
            .is_object()
            .then(|| ["min_us", "max_us", "p99_us", "cv_pct"].map(|key| number(&spread[key])));
        Some(Half {
            time: number(&cells["time"])
                .map(Time::Operation)
                .or(number(&cells["cpu_time"]).map(Time::Launch))?,
            algbw: number(&cells["alg_bw"])?,
            busbw: number(&cells["bus_bw"])?,
            check: integer(&cells["nwrong"])
                .filter(|&n| n >= 0)
                .map_or(Check::Unchecked, Check::Wrong),
            per_iteration: spread.map(Box::new),
        })
    };
    let row = Row {
        size: integer(&entry["size"])?,
        count: integer(&entry["count"]),
        dtype: row::name(entry["type"].as_str()?.trim()),
        redop: entry["redop"].as_str().map(str::trim).filter(|op| !op.is_empty()).map(row::name),
        root: integer(&entry["root"]),
        out_of_place: half("out_of_place", "out_of_place_per_iter"),
        in_place: half("in_place", "in_place_per_iter"),
        ..Row::default()
    };
    let given = ["out_of_place", "in_place"].iter().filter(|key| !entry[**key].is_null()).count();
    (given > 0 && row.halves().count() == given).then_some(row)
}

fn footer(root: &Value, launch: &mut Launch) {
    // Both keys were misspelt through 2.17.8.
    let average = root.get("average_bus_bandwidth").unwrap_or(&root["average_bus_bandwidith"]);
    let gbs = number(average.get("bandwidth").unwrap_or(&average["bandwidith"]));
    let bounds = &root["out_of_bounds"];
    launch.averages.extend(gbs);
    launch.out_of_bounds = integer(&bounds["count"]);
    if let Some(count) =
        launch.out_of_bounds.filter(|&count| count > 0 || flag(&bounds["okay"]) == Some(false))
    {
        launch.fail(&format!("Out of bounds values : {count} FAILED"));
    }
    if let (Some(gbs), Some(false)) = (gbs, flag(&average["okay"])) {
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
