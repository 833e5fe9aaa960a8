//! Every table's columns, declared once.
//!
//! `declare.rs` explains the syntax. A new column may have any name: `reserved.rs` keeps it apart
//! from users' labels.

use arrow::array::ArrayRef;
use arrow::datatypes::Field;

use super::column::{
    Bool, Category, Column, ColumnType, Float, Int, Int32, IntLists, Ints, LocalTime, Text, Texts,
    UtcTime,
};
use super::declare::{Property, tables};
use super::reserved;

/// A row of some table. Fields left `None` are null.
pub(crate) trait Row {
    const TABLE: Table;
    fn write(self, builders: &mut Builders, index: usize);
}

/// The columns of some table, for a parser that fills many rows at once.
pub(crate) trait Columns {
    const TABLE: Table;
    fn of(builders: &mut Builders) -> &mut Self;
}

tables! {
    /// A row per file looked at.
    Files files(FileColumns, FileRow) {
        kind: Text,
        bytes: Int,
        location: Text,
        modified_at: UtcTime,
    }

    /// A row per thing that could not be read.
    Problems problems(ProblemColumns, ProblemRow) {
        severity: Text,
        code: Text,
        line: Int,
        count: Int,
        message: Text,
    }

    /// A row per launch of a benchmark, rowless ones too.
    Tests tests(TestColumns, TestRow) {
        test: Int,
        line: Int,
        format: Text,
        collective: Text,
        status: Text,
        nranks: Int,
        world_size: Int,
        nnodes: Int,
        hosts: Texts,
        gpu: Text,
        nccl_version: Text,
        network: Text,
        tests_version: Text,
        local_time: LocalTime,
        nthreads: Int,
        ngpus: Int,
        min_bytes: Int,
        max_bytes: Int,
        step_factor: Int,
        step_bytes: Int,
        warmup_iters: Int,
        iters: Int,
        agg_iters: Int,
        validation: Int,
        graph_launches: Int,
        unalign: Int,
        blocking: Bool,
        parallel_init: Bool,
        copies: Int,
        out_of_bounds: Int,
        avg_busbw_gbs: Float,
        failure: Text,
        last_error: Text,
        environment: Texts,
    }

    /// A row per rank of a launch.
    Devices devices(DeviceColumns, DeviceRow) {
        test: Int,
        rank: Int,
        split_group: Int,
        host: Text,
        pid: Int,
        device: Int,
        bus_id: Text,
        gpu: Text,
    }

    /// A row per measured size.
    Perf perf(PerfColumns, PerfRow) [Measurements] {
        test: Int,
        line: Int,
        collective: Text,
        nranks: Int,
        nnodes: Int,
        cycle: Int,
        size_bytes: Int,
        count: Int,
        dtype: Text,
        redop: Text,
        root: Int,
        time_us: Float,
        algbw_gbs: Float,
        busbw_gbs: Float,
        wrong: Int,
        in_place_time_us: Float,
        in_place_algbw_gbs: Float,
        in_place_busbw_gbs: Float,
        in_place_wrong: Int,
        cpu_time_us: Float,
        in_place_cpu_time_us: Float,
        max_error: Float,
        in_place_max_error: Float,
        iter_min_us: Float,
        iter_max_us: Float,
        iter_p99_us: Float,
        iter_cv_percent: Float,
        in_place_iter_min_us: Float,
        in_place_iter_max_us: Float,
        in_place_iter_p99_us: Float,
        in_place_iter_cv_percent: Float,
        algorithm: Text,
        protocol: Text,
        channels: Int,
        local_time: LocalTime,
    }

    /// A row per record of an NPKit dump.
    NpkitEvents npkit_events(EventColumns) [Measurements, Narrow] {
        rank: Int32,
        side: Category,
        buffer: Int32,
        position: Int,
        event_id: Int32,
        event: Category,
        phase: Category,
        size_bytes: Int,
        rsvd: Int,
        ticks: Int,
        time_ns: Int,
        clock: Category,
    }

    /// A row per NPKit ENTRY with its EXIT.
    NpkitSpans npkit_spans(SpanColumns, SpanRow) [Narrow] {
        rank: Int32,
        side: Category,
        buffer: Int32,
        position: Int,
        parent_position: Int,
        event_id: Int32,
        event: Category,
        seq: Int,
        depth: Int32,
        start_ticks: Int,
        start_ns: Int,
        unanchored_ns: Int,
        duration_ns: Int,
        size_bytes: Int,
        rsvd: Int,
        entry_size_bytes: Int,
        entry_rsvd: Int,
        bandwidth_gbs: Float,
        clock: Category,
        damaged: Bool,
    }

    /// A row per topology XML.
    Topologies topologies(TopologyColumns, TopologyRow) {
        nnodes: Int,
        cpu_nodes: Int,
        pci_nodes: Int,
        gpu_nodes: Int,
        nic_nodes: Int,
        net_nodes: Int,
        nvlink_records: Int,
        positive_nvlink_records: Int,
        sum_directed_nvlink_count: Int,
        xgmi_records: Int,
        gpu_pci_widths: Ints,
        gpu_pci_speeds: Texts,
        host_hash: Text,
        fingerprint: Text,
    }

    /// A row per device element of a topology.
    TopoNodes topo_nodes(TopoNodeColumns, TopoNodeRow) {
        line: Int,
        node: Text,
        kind: Text,
        parent: Text,
        bus_id: Text,
        pci_class: Text,
        vendor: Text,
        device_id: Text,
        link_speed: Text,
        link_width: Int,
        numaid: Int,
        affinity: Text,
        arch: Text,
        familyid: Int,
        modelid: Int,
        host_hash: Text,
        dev: Int,
        sm: Int,
        rank: Int,
        gdr: Bool,
        net_name: Text,
        speed_mbps: Int,
        port: Int,
        guid: Text,
        attributes: Texts,
    }

    /// A row per link of a topology.
    TopoLinks topo_links(TopoLinkColumns, TopoLinkRow) {
        line: Int,
        source: Text,
        target: Text,
        kind: Text,
        count: Int,
        bandwidth_gbs: Float,
    }

    /// A row per distinct path entry of a host in a launch, or cell of `nvidia-smi topo -m`.
    Paths paths(PathColumns, PathRow) {
        test: Int,
        line: Int,
        host: Text,
        pid: Int,
        source: Text,
        target: Text,
        hops: Int,
        bandwidth_gbs: Float,
        path_type: Text,
    }

    /// A row per graph in a graph XML or a log.
    Graphs graphs(GraphColumns, GraphRow) {
        test: Int,
        line: Int,
        host: Text,
        pid: Int,
        origin: Text,
        index: Int,
        graph_id: Int,
        algorithm: Text,
        pattern: Int,
        cross_nic: Int,
        channels: Int,
        speed_intra_gbs: Float,
        speed_inter_gbs: Float,
        type_intra: Text,
        type_inter: Text,
        same_channels: Int,
        channel_orders: IntLists,
        channel_nets: IntLists,
    }

    /// A row per version banner.
    Banners banners(BannerColumns, BannerRow) {
        test: Int,
        line: Int,
        host: Text,
        pid: Int,
        library: Text,
        nccl_version: Text,
        full_version: Text,
    }

    /// A row per rank's communicator.
    Comms comms(CommColumns, CommRow) {
        test: Int,
        line: Int,
        host: Text,
        pid: Int,
        comm: Int,
        comm_id: Text,
        rank: Int,
        nranks: Int,
        nnodes: Int,
        device: Int,
        bus_id: Text,
        made_by: Text,
        parent_comm: Int,
        split_color: Int,
        started: Bool,
        completed: Bool,
        ended: Text,
        network: Text,
        ib_adapters: Texts,
        socket_interfaces: Texts,
        init_total_s: Float,
        init_kernels_s: Float,
        init_alloc_s: Float,
        init_bootstrap_s: Float,
        init_allgathers_s: Float,
        init_topo_s: Float,
        init_graphs_s: Float,
        init_connections_s: Float,
        init_rest_s: Float,
        origin: Text,
        global_rank: Int,
        group_name: Text,
        group_desc: Text,
        members: Text,
        last_enqueued: Int,
        last_started: Int,
        last_completed: Int,
    }

    /// A row per line that reports a setting.
    Settings settings(SettingColumns, SettingRow) {
        test: Int,
        line: Int,
        host: Text,
        pid: Int,
        setting: Text,
        value: Text,
    }

    /// A row per line that reports a connection.
    Connections connections(ConnectionColumns, ConnectionRow) {
        test: Int,
        line: Int,
        host: Text,
        pid: Int,
        comm: Int,
        channel: Int,
        index: Int,
        sender: Int,
        receiver: Int,
        direction: Text,
        transport: Text,
        network: Text,
        net_dev: Int,
        gdr: Bool,
        via: Text,
    }

    /// A row per warning or fatal line.
    Warnings warnings(WarningColumns, WarningRow) {
        test: Int,
        line: Int,
        host: Text,
        pid: Int,
        origin: Text,
        rank: Int,
        local_time: LocalTime,
        place: Text,
        message: Text,
        local_rank: Int,
        address: Text,
        process_group: Text,
        yearless_time: Text,
        repeats: Int,
    }

    /// A row per line or block in which a launcher says that a process ended, or that it ends one.
    Exits exits(ExitColumns, ExitRow) {
        test: Int,
        line: Int,
        host: Text,
        pid: Int,
        origin: Text,
        event: Text,
        rank: Int,
        local_rank: Int,
        exit_code: Int,
        signal: Text,
        root_cause: Bool,
        local_time: LocalTime,
        yearless_time: Text,
        message: Text,
    }

    /// A row per line that is no warning, but helps to explain one.
    Notes notes(NoteColumns, NoteRow) {
        test: Int,
        line: Int,
        host: Text,
        pid: Int,
        origin: Text,
        rank: Int,
        message: Text,
    }

    /// A row per logged or timed operation.
    Calls calls(CallColumns, CallRow) [Measurements] {
        test: Int,
        line: Int,
        host: Text,
        pid: Int,
        origin: Text,
        comm: Int,
        comm_id: Text,
        rank: Int,
        nranks: Int,
        nnodes: Int,
        seq: Int,
        op_count: Int,
        collective: Text,
        count: Int,
        dtype: Text,
        redop: Text,
        root: Int,
        size_bytes: Int,
        algorithm: Text,
        protocol: Text,
        time_us: Float,
        busbw_gbs: Float,
        local_time: LocalTime,
        reported_at: UtcTime,
        global_rank: Int,
        world_size: Int,
        start_ns: Int,
        group_name: Text,
        record: Int,
        p2p_seq: Int,
        backend: Text,
        operation: Text,
        batched: Bool,
        state: Text,
        retired: Bool,
        input_shapes: Text,
        output_shapes: Text,
        enqueued_ns: Int,
        seen_started_ns: Int,
        seen_completed_ns: Int,
        timeout_ms: Int,
        frame: Text,
    }

    /// A row per proxy dump, empty ones too.
    ProxyDumps proxy_dumps(ProxyDumpColumns, ProxyDumpRow) {
        test: Int,
        line: Int,
        host: Text,
        pid: Int,
        dump: Int,
        rank: Int,
        ops: Int,
        completed: Bool,
    }

    /// A row per sub-operation in a proxy dump.
    ProxyOps proxy_ops(ProxyOpColumns, ProxyOpRow) {
        test: Int,
        line: Int,
        host: Text,
        pid: Int,
        dump: Int,
        rank: Int,
        op_count: Int,
        kind: Text,
        direction: Text,
        queued: Bool,
        peer: Int,
        state: Text,
        channel: Int,
        steps: Int,
        posted: Int,
        received: Int,
        transmitted: Int,
        done: Int,
    }

    /// A row per statement of a RAS report.
    Ras ras(RasColumns, RasRow) {
        report: Int,
        line: Int,
        local_time: LocalTime,
        kind: Text,
        comm_id: Text,
        nranks: Int,
        rank: Int,
        ranks: Int,
        address: Text,
        pid: Int,
        device: Int,
        state: Text,
        collective: Text,
        count: Int,
        message: Text,
    }

    /// A row per command that a sweep ran.
    Commands commands(CommandColumns, CommandRow) {
        line: Int,
        command: Texts,
        environment: Texts,
        exit_code: Int,
        timed_out: Bool,
        started_at: UtcTime,
        duration_s: Float,
    }
}

impl Table {
    /// The table with this name.
    pub fn from_name(name: &str) -> Option<Table> {
        Table::ALL.iter().copied().find(|table| table.name() == name)
    }

    /// Whether a label must not have this name, in any letter case. No release changes the answer.
    ///
    /// A built-in column with any other name ends in `$`, which a label must not hold.
    pub fn is_reserved_name(name: &str) -> bool {
        reserved::is_reserved(name)
    }
}
