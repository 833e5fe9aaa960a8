//! Keeps the names of built-in columns and of users' labels apart, in every release.
//!
//! The column names of archive format 1 are *reserved*: a label that has one gets a prefix. Any other
//! name may be a label's in some archive, so a built-in column that has one, a *later column*, ends
//! in a mark that no label can hold.

const LATER_MARK: char = '$';

/// Sorted, and frozen: a name added here would rename users' labels, and collide in their archives.
#[rustfmt::skip]
const RESERVED: [&str; 196] = [
    "affinity", "agg_iters", "algbw_gbs", "algorithm", "arch", "attributes", "avg_busbw_gbs",
    "bandwidth_gbs", "blocking", "buffer", "bus_id", "busbw_gbs", "bytes", "channel",
    "channel_nets", "channel_orders", "channels", "clock", "code", "collective", "comm", "comm_id",
    "command", "completed", "copies", "count", "cpu_nodes", "cpu_time_us", "cross_nic", "cycle",
    "damaged", "depth", "dev", "device", "device_id", "direction", "done", "dtype", "dump",
    "duration_ns", "duration_s", "ended", "entry_rsvd", "entry_size_bytes", "environment", "event",
    "event_id", "exit_code", "failure", "familyid", "file", "file_id", "fingerprint", "format",
    "full_version", "gdr", "gpu", "gpu_nodes", "gpu_pci_speeds", "gpu_pci_widths", "graph_id",
    "graph_launches", "guid", "hops", "host", "host_hash", "hosts", "ib_adapters",
    "in_place_algbw_gbs", "in_place_busbw_gbs", "in_place_cpu_time_us", "in_place_iter_cv_percent",
    "in_place_iter_max_us", "in_place_iter_min_us", "in_place_iter_p99_us", "in_place_max_error",
    "in_place_time_us", "in_place_wrong", "index", "init_allgathers_s", "init_alloc_s",
    "init_bootstrap_s", "init_connections_s", "init_graphs_s", "init_kernels_s", "init_rest_s",
    "init_topo_s", "init_total_s", "iter_cv_percent", "iter_max_us", "iter_min_us", "iter_p99_us",
    "iters", "kind", "last_error", "library", "line", "link_speed", "link_width", "local_time",
    "location", "made_by", "max_bytes", "max_error", "message", "min_bytes", "modelid",
    "modified_at", "nccl_version", "net_dev", "net_name", "net_nodes", "network", "ngpus",
    "nic_nodes", "nnodes", "node", "nranks", "nthreads", "numaid", "nvlink_records", "op_count",
    "ops", "origin", "out_of_bounds", "parallel_init", "parent", "parent_comm", "parent_position",
    "path_type", "pattern", "pci_class", "pci_nodes", "peer", "phase", "pid", "place", "port",
    "position", "positive_nvlink_records", "posted", "protocol", "queued", "rank", "received",
    "receiver", "redop", "reported_at", "root", "rsvd", "same_channels", "sender", "seq", "setting",
    "severity", "side", "size_bytes", "sm", "socket_interfaces", "source", "speed_inter_gbs",
    "speed_intra_gbs", "speed_mbps", "split_color", "split_group", "start_ns", "start_ticks",
    "started", "started_at", "state", "status", "step_bytes", "step_factor", "steps",
    "sum_directed_nvlink_count", "target", "test", "tests_version", "ticks", "time_ns", "time_us",
    "timed_out", "transmitted", "transport", "type_inter", "type_intra", "unalign", "unanchored_ns",
    "validation", "value", "vendor", "via", "warmup_iters", "world_size", "wrong", "xgmi_records",
];

/// The name in batches and archives of the column that is declared as `declared`.
pub(super) fn column_name(declared: &str) -> String {
    if RESERVED.binary_search(&declared).is_ok() {
        declared.to_owned()
    } else {
        format!("{declared}{LATER_MARK}")
    }
}

/// Whether the name is reserved, in any letter case.
pub(super) fn is_reserved(name: &str) -> bool {
    RESERVED.binary_search(&name.to_ascii_lowercase().as_str()).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reserved_names_are_found_in_any_letter_case() {
        assert!(RESERVED.is_sorted());
        assert!(is_reserved("Host"));
        assert!(!is_reserved("group"));
    }
}
