//! Writes a launch to the tables.

use nccl_analysis::Collective;

use super::cycles::Cycles;
use super::{End, Launch, SavedAs};
use crate::format::Output;
use crate::perf::devices::{self, Extent};
use crate::perf::infer::{Evidence, in_place_unchecked};
use crate::perf::row::{Check, Half, Row};
use crate::problem::{Code, Problems};
use crate::secrets;
use crate::table::{DeviceRow, PerfRow, Table, TestRow};

/// Rows wait for their launch's end, since the largest tell the most about the collective. This
/// many are evidence enough, so an endless run is written as it goes.
const MOST_WAITING_ROWS: usize = 1 << 14;

/// What is settled once the first rows are written.
pub(super) struct Written {
    collective: Option<String>,
    extent: Extent,
    cycles: Cycles,
    rows_with_wrong: i64,
}

impl Launch {
    /// Writes the waiting rows if they have become many.
    pub fn spill(&mut self, test: i64, output: &mut Output) {
        if self.rows.len() >= MOST_WAITING_ROWS {
            self.written = Some(self.write_rows(test, output));
        }
    }

    pub fn finish(mut self, test: i64, output: &mut Output) {
        let written = self.write_rows(test, output);
        if written.rows_with_wrong > 0 {
            self.fail(&format!(
                "wrong results in {} of {} rows",
                written.rows_with_wrong, self.tally.rows
            ));
        }
        self.report(&mut output.problems);
        if output.sink.wants(Table::Tests) {
            self.write_test(test, &written, output);
        }
        for device in &self.devices {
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

    fn settle(&self, problems: &mut Problems) -> Written {
        let parameters = self.parameters.unwrap_or_default();
        let per_process =
            parameters.nthreads.unwrap_or(1).saturating_mul(parameters.ngpus.unwrap_or(1)).max(1);
        let ranks_each = if self.saved_as == SavedAs::Text { 1 } else { per_process };
        let mut extent =
            self.extent.unwrap_or_else(|| devices::extent(&self.devices, ranks_each, self.copies));
        // A list that stops within a process has been cut short.
        let partial =
            self.extent.is_none() && extent.world_size.is_some_and(|size| size % per_process != 0);
        if partial {
            extent = Extent::default();
        }
        let mut mismatch = partial || extent.suggested.is_some();
        let mut collective = self.named.clone();
        let named = self.named.as_deref().and_then(Collective::from_name);
        if named.is_some() == self.named.is_some()
            && let Some(evidence) = Evidence::new(&self.rows, self.layout, self.rccl)
        {
            let verdict = evidence.judge(named, extent);
            collective = collective.or(verdict.collective.map(|c| c.name().to_owned()));
            if verdict.contradicts_list {
                (mismatch, extent) = (true, Extent::default());
            }
            extent.nranks = verdict.nranks;
        }
        if mismatch {
            problems.add(Code::DeviceListMismatch, self.line, || {
                format!(
                    "the {} devices listed are not the ranks that ran: the list was shortened, or the \
                     ranks were split; counts that the rows do not confirm are null",
                    self.devices.len()
                )
            });
        }
        Written { collective, extent, cycles: Cycles::default(), rows_with_wrong: 0 }
    }

    fn write_rows(&mut self, test: i64, output: &mut Output) -> Written {
        let mut written = self.written.take().unwrap_or_else(|| self.settle(&mut output.problems));
        let collective = written.collective.as_deref();
        let unchecked = collective.and_then(Collective::from_name).is_some_and(in_place_unchecked);
        let parameters = self.parameters.unwrap_or_default();
        for row in &mut self.rows {
            if let Some(half) = row.in_place.as_mut().filter(|_| unchecked) {
                // Old versions print a number here that means nothing.
                half.check = Check::Unchecked;
            }
            written.rows_with_wrong += i64::from(row.halves().any(|half| half.wrong() > Some(0)));
            self.local_time = self.local_time.or_else(|| row.trailer.as_ref()?.local_time);
            // The rows of copies are shuffled together, which hides where a sweep restarts.
            let shuffled = self.copies > 1 && self.averages.len() != 1;
            output.sink.push(PerfRow {
                test: Some(test),
                collective,
                nranks: written.extent.nranks,
                nnodes: written.extent.nnodes,
                cycle: row
                    .cycle
                    .or_else(|| (!shuffled).then(|| written.cycles.next(row, &parameters))),
                ..measurements(row)
            });
        }
        self.rows.clear();
        written
    }

    fn write_test(&self, test: i64, written: &Written, output: &mut Output) {
        let parameters = self.parameters.unwrap_or_default();
        let hosts = devices::hosts(&self.devices);
        let gpu = devices::models(&self.devices).join(", ");
        let networks = self.networks.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        let environment: Option<Vec<&str>> =
            self.environment.as_ref().map(|all| all.iter().map(String::as_str).collect());
        let failure = self.failure.as_deref().map(secrets::mask);
        let last_error = self.last_error.as_deref().map(secrets::mask);
        output.sink.push(TestRow {
            test: Some(test),
            line: self.line,
            format: Some(match self.saved_as {
                SavedAs::Text => "text",
                SavedAs::Json => "json",
                SavedAs::Csv => "csv",
            }),
            collective: written.collective.as_deref(),
            status: match self.end {
                _ if self.failure.is_some() => Some("failed"),
                End::Reached => Some("passed"),
                End::Missing => Some("incomplete"),
                End::Unmarked => None,
            },
            nranks: written.extent.nranks,
            world_size: written.extent.world_size,
            nnodes: written.extent.nnodes,
            hosts: (!hosts.is_empty()).then_some(&hosts),
            gpu: (!gpu.is_empty()).then_some(&gpu),
            nccl_version: self.nccl_version.as_deref(),
            network: (!networks.is_empty()).then_some(&networks),
            tests_version: self.tests_version.as_deref(),
            local_time: self.local_time,
            nthreads: parameters.nthreads,
            ngpus: parameters.ngpus,
            min_bytes: parameters.min_bytes,
            max_bytes: self.reduced_max_bytes.or(parameters.max_bytes),
            step_factor: parameters.step_factor,
            step_bytes: parameters.step_bytes,
            warmup_iters: parameters.warmup_iters,
            iters: parameters.iters,
            agg_iters: parameters.agg_iters,
            validation: parameters.validation,
            graph_launches: parameters.graph,
            unalign: parameters.unalign,
            blocking: self.blocking,
            parallel_init: self.parallel_init,
            copies: Some(self.copies),
            out_of_bounds: self.out_of_bounds,
            avg_busbw_gbs: self.average(),
            failure: failure.as_deref(),
            last_error: last_error.as_deref(),
            environment: environment.as_deref(),
        });
    }
}

#[inline(always)]
fn measurements(row: &Row) -> PerfRow<'_> {
    let (out, inside, trailer) =
        (row.out_of_place.as_ref(), row.in_place.as_ref(), row.trailer.as_deref());
    let iteration = |half: Option<&Half>, index| half?.iteration(index);
    PerfRow {
        line: row.line,
        size_bytes: Some(row.size),
        count: row.count,
        dtype: Some(&row.dtype),
        redop: row.redop.as_deref(),
        root: row.root,
        time_us: out.and_then(Half::time_us),
        algbw_gbs: out.map(|half| half.algbw),
        busbw_gbs: out.map(|half| half.busbw),
        wrong: out.and_then(Half::wrong),
        in_place_time_us: inside.and_then(Half::time_us),
        in_place_algbw_gbs: inside.map(|half| half.algbw),
        in_place_busbw_gbs: inside.map(|half| half.busbw),
        in_place_wrong: inside.and_then(Half::wrong),
        cpu_time_us: out.and_then(Half::cpu_time_us),
        in_place_cpu_time_us: inside.and_then(Half::cpu_time_us),
        max_error: out.and_then(Half::max_error),
        in_place_max_error: inside.and_then(Half::max_error),
        iter_min_us: iteration(out, 0),
        iter_max_us: iteration(out, 1),
        iter_p99_us: iteration(out, 2),
        iter_cv_percent: iteration(out, 3),
        in_place_iter_min_us: iteration(inside, 0),
        in_place_iter_max_us: iteration(inside, 1),
        in_place_iter_p99_us: iteration(inside, 2),
        in_place_iter_cv_percent: iteration(inside, 3),
        algorithm: trailer.and_then(|t| t.algorithm.as_deref()),
        protocol: trailer.and_then(|t| t.protocol.as_deref()),
        channels: trailer.and_then(|t| t.channels),
        local_time: trailer.and_then(|t| t.local_time),
        ..PerfRow::default()
    }
}
