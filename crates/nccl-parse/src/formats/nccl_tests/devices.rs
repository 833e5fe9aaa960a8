//! A launch's device list, and its *extent*: the numbers of ranks and hosts that the list implies.

use compact_str::CompactString;
use foldhash::HashSet;

use crate::text::words::Words;

/// Its names are short, and so cost no allocation.
#[derive(Clone, Debug, Default)]
pub(super) struct Device {
    pub rank: i64,
    pub group: Option<i64>,
    pub pid: Option<i64>,
    pub host: Option<CompactString>,
    pub device: Option<i64>,
    pub bus_id: Option<CompactString>,
    pub gpu: Option<CompactString>,
}

/// A process, as both a device list and a debug record name it.
#[derive(Clone, Copy)]
pub(crate) struct HostProcess<'a> {
    pub host: &'a str,
    pub pid: Option<i64>,
}

impl Device {
    /// Reads `Rank 0 Group 0 Pid 7 on HOST device 0 [0000:9d:00] MODEL`, its older forms, and
    /// NCCL 1's `Device 0 -> 0 [0x0a] MODEL`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut words = Words::new(text);
        words.next();
        let mut device = Device { rank: words.unsigned()?, ..Device::default() };
        if !words.eat("->") {
            for (key, field) in [("Group", &mut device.group), ("Pid", &mut device.pid)] {
                if words.eat(key) {
                    *field = Some(words.unsigned()?);
                }
            }
            if !words.eat("on") {
                return None;
            }
            device.host = Some(words.next()?.into());
            if !words.eat("device") {
                return None;
            }
        }
        device.device = Some(words.unsigned()?);
        device.bus_id = Some(words.next()?.strip_prefix('[')?.strip_suffix(']')?.into());
        let gpu = without_serial(words.rest().trim_end_matches([' ', '\t', '`', '|']));
        // A process's list is capped at 2,048 bytes, and the next one's may follow in mid-line.
        if !gpu.is_empty() && !has_hash(gpu) {
            device.gpu = Some(gpu.into());
        }
        Some(device)
    }
}

/// A fork prints `MODEL#SERIAL`, which would make each GPU a model of its own.
pub(super) fn without_serial(gpu: &str) -> &str {
    if !has_hash(gpu) {
        return gpu;
    }
    match gpu.split_once('#') {
        Some((model, serial)) if !serial.is_empty() && !serial.contains(' ') => model.trim_end(),
        _ => gpu,
    }
}

fn has_hash(text: &str) -> bool {
    memchr::memchr(b'#', text.as_bytes()).is_some()
}

/// What a device list says about a launch's size.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Extent {
    /// The size of rank 0's group, which is the communicator that the table describes.
    pub nranks: Option<i64>,
    pub world_size: Option<i64>,
    pub nnodes: Option<i64>,
    /// For a list with gaps: the highest rank plus one, which the rows may confirm.
    pub suggested: Option<i64>,
}

/// `ranks_each` is how many ranks an entry stands for: JSON lists only each process's first GPU.
pub(super) fn extent(devices: &[Device], ranks_each: i64, copies: i64) -> Extent {
    let Some(first) = devices.iter().min_by_key(|device| device.rank) else {
        return Extent::default();
    };
    let mut ranks: Vec<i64> = devices.iter().map(|device| device.rank).collect();
    ranks.sort_unstable();
    ranks.dedup();
    let is_in_place = |(&rank, index): (&i64, i64)| Some(rank) == index.checked_mul(ranks_each);
    if !ranks.iter().zip(0_i64..).all(is_in_place) {
        return Extent {
            suggested: ranks.last().map(|last| last.saturating_add(ranks_each)),
            ..Extent::default()
        };
    }
    let world_size = (ranks.len() as i64).checked_mul(ranks_each);
    if copies > 1 {
        // Without MPI each copy is one process, and so on one host.
        let processes: HashSet<_> =
            devices.iter().map(|device| (&device.host, device.pid)).collect();
        let nnodes = (processes.len() as i64 <= copies).then_some(1);
        return Extent { nranks: world_size, world_size, nnodes, suggested: None };
    }
    let peers =
        devices.iter().filter(|device| device.group == first.group).count().min(ranks.len());
    // A device without a host could be on any.
    let nnodes =
        devices.iter().all(|device| device.host.is_some()).then(|| hosts(devices).len() as i64);
    Extent { nranks: (peers as i64).checked_mul(ranks_each), world_size, nnodes, suggested: None }
}

/// The distinct hosts, in the order listed.
pub(super) fn hosts(devices: &[Device]) -> Vec<&str> {
    distinct(devices.iter().filter_map(|device| device.host.as_deref()))
}

/// The distinct GPU models, in the order listed.
pub(super) fn models(devices: &[Device]) -> Vec<&str> {
    distinct(devices.iter().filter_map(|device| device.gpu.as_deref()))
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut list = Vec::new();
    for name in names {
        if list.last() != Some(&name) {
            list.push(name);
        }
    }
    if list.len() > 2 {
        let mut seen = HashSet::default();
        list.retain(|name| seen.insert(*name));
    }
    list
}
