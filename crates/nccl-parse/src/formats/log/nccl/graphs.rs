//! `Pattern` blocks: a heading, and then a line for each channel, from one thread.
//!
//! ```text
//! Pattern 4, crossNic 0, nChannels 1, bw 12.000000/12.000000, type NVL/PIX, sameChannels 1
//!  0 : NET/0 GPU/0 GPU/1 NET/0
//! ```
//!
//! Every rank of a host prints the same blocks, so `graphs` gets each distinct one once.

use std::collections::{BTreeMap, HashMap, HashSet};

use nccl_analysis::topology::{Node, NodeKind};

use super::message::{CUT_LOG_LINE, HostLaunch, Message, ThreadId};
use super::paths::path_type;
use crate::format::Output;
use crate::table::{GraphRow, slices};
use crate::text::number::{float, unsigned};

#[derive(Clone, PartialEq, Eq, Hash)]
struct Heading {
    host_launch: HostLaunch,
    algorithm: Option<&'static str>,
    text: String,
}

/// The GPUs and the adapters of each channel so far.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Channels {
    /// `None` if some GPU's rank is unknown.
    ranks: Option<Vec<Vec<i64>>>,
    nets: Vec<Vec<i64>>,
}

struct Graph {
    heading: Heading,
    line: i64,
    host: Option<String>,
    pid: Option<i64>,
    expected_channels: usize,
    channels: Channels,
}

impl Graph {
    fn is_whole(&self) -> bool {
        self.channels.nets.len() == self.expected_channels
    }
}

/// What one thread has printed. Before its graphs it prints the *system*, a tree of its devices.
#[derive(Default)]
struct Thread {
    gpu_ranks: HashMap<Node, i64>,
    /// The system had dashed ids, so an undashed NET in a channel is hexadecimal.
    is_hexadecimal: bool,
    previous_algorithm: Option<&'static str>,
    open: Option<Graph>,
}

#[derive(Default)]
pub(super) struct Graphs {
    threads: BTreeMap<ThreadId, Thread>,
    written: HashMap<Heading, HashSet<Channels>>,
    next_index: HashMap<HostLaunch, i64>,
    broken: Vec<Graph>,
}

/// Whether the text opens like a channel's line, with a number two characters wide and a colon.
#[inline]
pub(super) fn is_channel(text: &str) -> bool {
    matches!(text.as_bytes(), [b' ' | b'0'..=b'9', b'0'..=b'9', b' ', b':', ..])
}

/// The value after `key` in `Pattern 4, crossNic 0, nChannels 1, …`.
fn field<'a>(heading: &'a str, key: &str) -> Option<&'a str> {
    heading.split(", ").find_map(|part| part.strip_prefix(key)?.strip_prefix(' '))
}

fn number_field(heading: &str, key: &str) -> Option<i64> {
    unsigned(field(heading, key)?)
}

impl Graphs {
    /// Notes the rank in `+ PCI[12.0] - GPU/0-1a000 (0)`.
    pub fn read_system_line(&mut self, message: &Message) {
        let Some(text) = message.text.trim_end().strip_suffix(')') else { return };
        let Some((link, rank)) = text.rsplit_once(" (") else { return };
        let name = link.rsplit(' ').next().unwrap_or(link);
        let Some(gpu) = Node::parse(name).filter(|node| node.kind == NodeKind::Gpu) else { return };
        let thread = self.threads.entry(message.thread()).or_default();
        thread.is_hexadecimal = name.contains('-');
        thread.previous_algorithm = None;
        if let Some(rank) = unsigned(rank) {
            thread.gpu_ranks.insert(gpu, rank);
        }
    }

    pub fn read_heading(&mut self, message: &Message, output: &mut Output) {
        let thread = self.threads.entry(message.thread()).or_default();
        self.broken.extend(thread.open.take());
        let text = message.text.trim_end();
        // The last field shows that the others are whole.
        let has_last_field = number_field(text, "sameChannels").is_some();
        let numbers = number_field(text, "Pattern").zip(number_field(text, "nChannels"));
        let Some((pattern, channels)) = numbers.filter(|_| has_last_field) else {
            if message.is_cut || text.contains("crossNic") {
                report_broken(message.source.line, output);
            }
            return;
        };
        let algorithm = match pattern {
            4 => Some("Ring"),
            5 => Some("NVLS"),
            6 => Some("CollNet"),
            // A tree and a CollNet chain share this pattern. The tree is searched first.
            3 if matches!(thread.previous_algorithm, Some("Tree" | "CollNet")) => Some("CollNet"),
            1..=3 => Some("Tree"),
            _ => None,
        };
        thread.previous_algorithm = algorithm;
        thread.open = Some(Graph {
            heading: Heading {
                host_launch: message.host_launch(),
                algorithm,
                text: text.to_owned(),
            },
            line: message.source.line,
            host: message.source.host.map(str::to_owned),
            pid: message.source.pid,
            expected_channels: channels as usize,
            channels: Channels { ranks: Some(Vec::new()), nets: Vec::new() },
        });
        self.close_if_whole(message, output);
    }

    /// Reads ` 0 : NET/0 GPU/0 GPU/1 NET/0`.
    pub fn read_channel(&mut self, message: &Message, output: &mut Output) {
        let Some(thread) = self.threads.get_mut(&message.thread()) else { return };
        let Some(graph) = &mut thread.open else { return };
        let channels = &mut graph.channels;
        let mut words = message.text.split_ascii_whitespace();
        let is_next = words.next().and_then(unsigned) == Some(channels.nets.len() as i64);
        let mut is_sound = is_next && !message.is_cut;
        let mut ranks = Vec::new();
        let mut nets = Vec::new();
        for word in words.skip(1) {
            let decimal = word.get("GPU/".len()..).and_then(unsigned);
            match Node::parse(word) {
                Some(gpu) if gpu.kind == NodeKind::Gpu => {
                    ranks.push(decimal.or(thread.gpu_ranks.get(&gpu).copied()));
                }
                Some(net) if net.kind == NodeKind::Net => nets.push(match decimal {
                    Some(number) if !thread.is_hexadecimal => number,
                    // As in a graph file, the host's number stands in the highest byte.
                    _ => (net.host << 56 | net.id) as i64,
                }),
                _ => is_sound = false,
            }
        }
        if !is_sound {
            self.broken.extend(thread.open.take());
            return;
        }
        let ranks: Option<Vec<i64>> = ranks.into_iter().collect();
        match (&mut channels.ranks, ranks) {
            (Some(earlier), Some(ranks)) => earlier.push(ranks),
            _ => channels.ranks = None,
        }
        channels.nets.push(nets);
        self.close_if_whole(message, output);
    }

    fn close_if_whole(&mut self, message: &Message, output: &mut Output) {
        let Some(thread) = self.threads.get_mut(&message.thread()) else { return };
        let Some(graph) = thread.open.take_if(|graph| graph.is_whole()) else { return };
        let written = self.written.entry(graph.heading.clone()).or_default();
        let is_new = written.insert(graph.channels.clone());
        if is_new {
            self.write(&graph, output);
        }
    }

    fn write(&mut self, graph: &Graph, output: &mut Output) {
        let Heading { host_launch, algorithm, ref text } = graph.heading;
        let speeds = field(text, "bw").or(field(text, "speed"));
        let (speed_intra, speed_inter) = speeds.and_then(|both| both.split_once('/')).unzip();
        let types = field(text, "type").unwrap_or_default();
        let (type_intra, type_inter) = types.split_once('/').unwrap_or((types, ""));
        let channels = graph.is_whole().then_some(&graph.channels);
        let orders = channels.and_then(|channels| channels.ranks.as_deref()).map(slices);
        let nets = channels.map(|channels| slices(&channels.nets));
        let index = self.next_index.entry(host_launch).or_default();
        output.sink.push(GraphRow {
            test: host_launch.test,
            line: Some(graph.line),
            host: graph.host.as_deref(),
            pid: graph.pid,
            origin: Some("log"),
            index: Some(*index),
            graph_id: None,
            algorithm,
            pattern: number_field(text, "Pattern"),
            cross_nic: number_field(text, "crossNic"),
            channels: number_field(text, "nChannels"),
            speed_intra_gbs: speed_intra.and_then(float),
            speed_inter_gbs: speed_inter.and_then(float),
            type_intra: path_type(type_intra),
            type_inter: path_type(type_inter),
            same_channels: number_field(text, "sameChannels"),
            channel_orders: orders.as_deref(),
            channel_nets: nets.as_deref(),
        });
        *index += 1;
    }

    /// A broken block gives a row, without its channels, only if no other rank printed it whole.
    pub fn finish(mut self, output: &mut Output) {
        let mut broken = std::mem::take(&mut self.broken);
        broken.extend(self.threads.values_mut().filter_map(|thread| thread.open.take()));
        broken.sort_by_key(|graph| graph.line);
        for graph in broken {
            report_broken(graph.line, output);
            if !self.written.contains_key(&graph.heading) {
                self.write(&graph, output);
                self.written.insert(graph.heading, HashSet::new());
            }
        }
    }
}

fn report_broken(line: i64, output: &mut Output) {
    output.problems.add(CUT_LOG_LINE, Some(line), || {
        "a Pattern block is cut short or garbled, so its channels are unknown unless another rank \
         printed them"
            .to_owned()
    });
}
