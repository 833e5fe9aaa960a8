//! Writes a launch to `tests`, `devices` and `perf`.
//!
//! Before its first row leaves, its collective and rank count are *settled*, from what the file says
//! and what the rows show.

use nccl_analysis::Collective;

use super::codes;
use super::cycles::Cycles;
use super::devices::{self, Extent};
use super::infer::{Evidence, in_place_unchecked};
use super::launch::{End, Launch, SavedAs, Settled};
use super::row::{Check, Half, Row, Spread};
use crate::format::Output;
use crate::problem::Problems;
use crate::secrets;
use crate::table::{DeviceRow, PerfRow, Table, TestRow, texts};

/// Rows wait for their launch's end, since the largest tell the most about the collective. This
/// many are evidence enough, so an endless run is written as it goes.
const MOST_WAITING_ROWS: usize = 1 << 14;

/// Writes the waiting rows if they have become many.
pub(super) fn spill(launch: &mut Launch, test: i64, output: &mut Output) {
    if launch.rows.len() >= MOST_WAITING_ROWS {
        launch.settled = Some(write_rows(launch, test, output));
    }
}

pub(super) fn finish(mut launch: Launch, test: i64, output: &mut Output) {
    let settled = write_rows(&mut launch, test, output);
    if settled.rows_with_wrong > 0 {
        launch.fail(&format!(
            "wrong results in {} of {} rows",
            settled.rows_with_wrong,
            launch.row_count()
        ));
    }
    launch.report(&mut output.problems);
    if output.sink.wants(Table::Tests) {
        write_test(&launch, test, &settled, output);
    }
    for device in &launch.devices {
        output.sink.push(DeviceRow {
            test: Some(test),
            rank: Some(device.rank),
            split_group: device.group,
            host: device.host.as_deref(),
            pid: device.pid,
            device: device.device,
            bus_id: device.bus_id.as_deref(),
            gpu: device.gpu.as_deref(),
        });
    }
}

fn settle(launch: &Launch, problems: &mut Problems) -> Settled {
    let parameters = launch.parameters.unwrap_or_default();
    let per_process =
        parameters.nthreads.unwrap_or(1).saturating_mul(parameters.ngpus.unwrap_or(1)).max(1);
    let ranks_each = if launch.saved_as == SavedAs::Text { 1 } else { per_process };
    let mut extent = launch
        .extent
        .unwrap_or_else(|| devices::extent(&launch.devices, ranks_each, launch.copies));
    // A list that stops within a process has been cut short.
    let is_partial =
        launch.extent.is_none() && extent.world_size.is_some_and(|size| size % per_process != 0);
    if is_partial {
        extent = Extent::default();
    }
    let mut mismatch = is_partial || extent.suggested.is_some();
    let mut collective = launch.named.clone();
    let named = launch.named.as_deref().and_then(Collective::from_name);
    // The rows of a collective that is not known cannot be judged.
    let has_unknown_name = launch.named.is_some() && named.is_none();
    if !has_unknown_name && let Some(evidence) = Evidence::new(launch) {
        let verdict = evidence.judge(named, extent);
        collective =
            collective.or(verdict.collective.map(|collective| collective.name().to_owned()));
        if verdict.contradicts_list {
            mismatch = true;
            extent = Extent::default();
        }
        extent.nranks = verdict.nranks;
    }
    if mismatch {
        problems.add(codes::DEVICE_LIST_MISMATCH, launch.line, || {
            format!(
                "the {} devices listed are not the ranks that ran: the list was shortened, or the \
                     ranks were split; counts that the rows do not confirm are null",
                launch.devices.len()
            )
        });
    }
    Settled { collective, extent, cycles: Cycles::default(), rows_with_wrong: 0 }
}

fn write_rows(launch: &mut Launch, test: i64, output: &mut Output) -> Settled {
    let mut settled = launch.settled.take().unwrap_or_else(|| settle(launch, &mut output.problems));
    let collective = settled.collective.as_deref();
    let unchecked = collective.and_then(Collective::from_name).is_some_and(in_place_unchecked);
    let parameters = launch.parameters.unwrap_or_default();
    // The rows of copies are shuffled together, which hides where a cycle begins.
    let is_shuffled = launch.copies > 1 && launch.averages.len() != 1;
    for row in &mut launch.rows {
        if let Some(half) = row.in_place.as_mut().filter(|_| unchecked) {
            // Old versions print a number here that means nothing.
            half.check = Check::Unchecked;
        }
        if row.halves().any(|half| half.wrong() > Some(0)) {
            settled.rows_with_wrong += 1;
        }
        launch.local_time = launch.local_time.or_else(|| row.trailer.as_ref()?.local_time);
        let cycle = match row.cycle {
            None if !is_shuffled => Some(settled.cycles.next(row, &parameters)),
            stated => stated,
        };
        output.sink.push(PerfRow {
            test: Some(test),
            collective,
            nranks: settled.extent.nranks,
            nnodes: settled.extent.nnodes,
            cycle,
            ..measurements(row)
        });
    }
    launch.rows.clear();
    settled
}

fn write_test(launch: &Launch, test: i64, settled: &Settled, output: &mut Output) {
    let parameters = launch.parameters.unwrap_or_default();
    let hosts = devices::hosts(&launch.devices);
    let gpu = devices::models(&launch.devices).join(", ");
    let networks = launch.networks.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
    let environment = launch.environment.as_deref().map(texts);
    let failure = launch.failure.as_deref().map(secrets::mask);
    let last_error = launch.last_error.as_deref().map(secrets::mask);
    output.sink.push(TestRow {
        test: Some(test),
        line: launch.line,
        format: Some(match launch.saved_as {
            SavedAs::Text => "text",
            SavedAs::Json => "json",
            SavedAs::Csv => "csv",
        }),
        collective: settled.collective.as_deref(),
        status: match launch.end {
            _ if launch.failure.is_some() => Some("failed"),
            End::Reached => Some("passed"),
            End::Missing => Some("incomplete"),
            End::Unmarked => None,
        },
        nranks: settled.extent.nranks,
        world_size: settled.extent.world_size,
        nnodes: settled.extent.nnodes,
        hosts: (!hosts.is_empty()).then_some(&hosts),
        gpu: (!gpu.is_empty()).then_some(&gpu),
        nccl_version: launch.nccl_version.as_deref(),
        network: (!networks.is_empty()).then_some(&networks),
        tests_version: launch.tests_version.as_deref(),
        local_time: launch.local_time,
        nthreads: parameters.nthreads,
        ngpus: parameters.ngpus,
        min_bytes: parameters.min_bytes,
        max_bytes: launch.reduced_max_bytes.or(parameters.max_bytes),
        step_factor: parameters.step_factor,
        step_bytes: parameters.step_bytes,
        warmup_iters: parameters.warmup_iters,
        iters: parameters.iters,
        agg_iters: parameters.agg_iters,
        validation: parameters.validation,
        graph_launches: parameters.graph,
        unalign: parameters.unalign,
        blocking: launch.blocking,
        parallel_init: launch.parallel_init,
        copies: Some(launch.copies),
        out_of_bounds: launch.out_of_bounds,
        avg_busbw_gbs: launch.average(),
        failure: failure.as_deref(),
        last_error: last_error.as_deref(),
        environment: environment.as_deref(),
    });
}

#[inline(always)]
fn measurements(row: &Row) -> PerfRow<'_> {
    let out_of_place = row.out_of_place.as_ref();
    let in_place = row.in_place.as_ref();
    let trailer = row.trailer.as_deref();
    let spread = spread_of(out_of_place);
    let in_place_spread = spread_of(in_place);
    PerfRow {
        line: row.line,
        size_bytes: Some(row.size),
        count: row.count,
        dtype: Some(&*row.dtype).filter(|dtype| !dtype.is_empty()),
        redop: row.redop.as_deref(),
        root: row.root,
        time_us: out_of_place.and_then(Half::time_us),
        algbw_gbs: out_of_place.map(|half| half.algbw),
        busbw_gbs: out_of_place.map(|half| half.busbw),
        wrong: out_of_place.and_then(Half::wrong),
        in_place_time_us: in_place.and_then(Half::time_us),
        in_place_algbw_gbs: in_place.map(|half| half.algbw),
        in_place_busbw_gbs: in_place.map(|half| half.busbw),
        in_place_wrong: in_place.and_then(Half::wrong),
        cpu_time_us: out_of_place.and_then(Half::cpu_time_us),
        in_place_cpu_time_us: in_place.and_then(Half::cpu_time_us),
        max_error: out_of_place.and_then(Half::max_error),
        in_place_max_error: in_place.and_then(Half::max_error),
        iter_min_us: spread.min_us,
        iter_max_us: spread.max_us,
        iter_p99_us: spread.p99_us,
        iter_cv_percent: spread.cv_percent,
        in_place_iter_min_us: in_place_spread.min_us,
        in_place_iter_max_us: in_place_spread.max_us,
        in_place_iter_p99_us: in_place_spread.p99_us,
        in_place_iter_cv_percent: in_place_spread.cv_percent,
        algorithm: trailer.and_then(|trailer| trailer.algorithm.as_deref()),
        protocol: trailer.and_then(|trailer| trailer.protocol.as_deref()),
        channels: trailer.and_then(|trailer| trailer.channels),
        local_time: trailer.and_then(|trailer| trailer.local_time),
        ..PerfRow::default()
    }
}

#[inline(always)]
fn spread_of(half: Option<&Half>) -> Spread {
    half.and_then(|half| half.per_iteration.as_deref()).copied().unwrap_or_default()
}
