//! `Pattern` blocks: a heading, and then a line for each channel, from one thread.

use std::collections::{BTreeMap, HashMap, HashSet};

use nccl_analysis::topology::{Node, NodeKind};

use super::paths::path_type;
use super::{Message, Source};
use crate::format::Output;
use crate::problem::Code;
use crate::table::{GraphRow, slices};
use crate::text::number::{float, unsigned};

/// A graph's heading, in a host and a launch.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Heading {
    host_run: usize,
    test: Option<i64>,
    algorithm: Option<&'static str>,
    text: String,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Channels {
    /// `None` if some GPU's rank is unknown.
    ranks: Option<Vec<Vec<i64>>>,
    nets: Vec<Vec<i64>>,
}

struct Graph {
    heading: Heading,
    line: i64,
    host: String,
    pid: Option<i64>,
    expected: usize,
    channels: Channels,
}

#[derive(Default)]
struct Thread {
    /// From the print of the system.
    ranks: HashMap<Node, i64>,
    /// The print had dashed ids, so an undashed NET in a channel is hexadecimal.
    hexadecimal: bool,
    previous: Option<&'static str>,
    open: Option<Graph>,
}

#[derive(Default)]
pub(super) struct Graphs {
    threads: BTreeMap<(usize, Option<i64>), Thread>,
    written: HashMap<Heading, HashSet<Channels>>,
    counts: HashMap<(usize, Option<i64>), i64>,
    broken: Vec<Graph>,
}

/// The value after `key` in `Pattern 4, crossNic 0, nChannels 1, …`.
fn field<'a>(heading: &'a str, key: &str) -> Option<&'a str> {
    heading.split(", ").find_map(|part| part.strip_prefix(key)?.strip_prefix(' '))
}

impl Graphs {
    /// Notes the rank in `+ PCI[12.0] - GPU/0-1a000 (0)`.
    pub fn system(&mut self, message: Message) -> Option<()> {
        let (node, rank) = message.text.trim_end().strip_suffix(')')?.rsplit_once(" (")?;
        let name = node.rsplit(' ').next()?;
        let node = Node::parse(name).filter(|node| node.kind == NodeKind::Gpu)?;
        let thread = self.threads.entry((message.process, message.tid)).or_default();
        thread.hexadecimal = name.contains('-');
        thread.previous = None;
        thread.ranks.insert(node, unsigned(rank)?);
        Some(())
    }

    pub fn heading(&mut self, message: Message, output: &mut Output) {
        let thread = self.threads.entry((message.process, message.tid)).or_default();
        self.broken.extend(thread.open.take());
        let text = message.text.trim_end();
        let number = |key| unsigned(field(text, key)?);
        let (Some(pattern), Some(expected), Some(_)) =
            (number("Pattern"), number("nChannels"), number("sameChannels"))
        else {
            if message.cut || text.contains("crossNic") {
                report(message.source.line, output);
            }
            return;
        };
        let algorithm = match pattern {
            4 => Some("Ring"),
            5 => Some("NVLS"),
            6 => Some("CollNet"),
            // A tree and a CollNet chain share this pattern. The tree is searched first.
            3 if matches!(thread.previous, Some("Tree" | "CollNet")) => Some("CollNet"),
            1..=3 => Some("Tree"),
            _ => None,
        };
        thread.previous = algorithm;
        let Message { host_run, source: Source { test, line, pid, host }, .. } = message;
        thread.open = Some(Graph {
            heading: Heading { host_run, test, algorithm, text: text.to_owned() },
            line,
            host: host.unwrap_or_default().to_owned(),
            pid,
            expected: expected as usize,
            channels: Channels { ranks: Some(Vec::new()), nets: Vec::new() },
        });
        self.close_if_whole(message, output);
    }

    /// Reads ` 0 : NET/0 GPU/0 GPU/1 NET/0`.
    pub fn channel(&mut self, message: Message, output: &mut Output) {
        let Some(thread) = self.threads.get_mut(&(message.process, message.tid)) else { return };
        let Some(graph) = &mut thread.open else { return };
        let mut words = message.text.split_ascii_whitespace();
        let mut sound = !message.cut
            && words.next().and_then(unsigned) == Some(graph.channels.nets.len() as i64);
        let (mut ranks, mut nets) = (Vec::new(), Vec::new());
        for word in words.skip(1) {
            let (node, decimal) = (Node::parse(word), word.get(4..).and_then(unsigned));
            match node.map(|node| (node.kind, node)) {
                Some((NodeKind::Gpu, node)) => {
                    ranks.push(decimal.or(thread.ranks.get(&node).copied()))
                }
                Some((NodeKind::Net, node)) => {
                    nets.push(
                        decimal
                            .filter(|_| !thread.hexadecimal)
                            .unwrap_or((node.host << 56 | node.id) as i64),
                    );
                }
                _ => sound = false,
            }
        }
        if !sound {
            return self.broken.extend(thread.open.take());
        }
        let known = graph.channels.ranks.take().zip(ranks.into_iter().collect::<Option<Vec<_>>>());
        graph.channels.ranks = known.map(|(mut earlier, ranks)| {
            earlier.push(ranks);
            earlier
        });
        graph.channels.nets.push(nets);
        self.close_if_whole(message, output);
    }

    fn close_if_whole(&mut self, message: Message, output: &mut Output) {
        let thread = self.threads.get_mut(&(message.process, message.tid));
        let whole = |graph: &mut Graph| graph.channels.nets.len() == graph.expected;
        if let Some(graph) = thread.and_then(|thread| thread.open.take_if(whole))
            && self.written.entry(graph.heading.clone()).or_default().insert(graph.channels.clone())
        {
            self.write(&graph, true, output);
        }
    }

    fn write(&mut self, graph: &Graph, whole: bool, output: &mut Output) {
        let Heading { host_run, test, algorithm, ref text } = graph.heading;
        let number = |key| unsigned(field(text, key)?);
        let speeds =
            field(text, "bw").or(field(text, "speed")).and_then(|both| both.split_once('/'));
        let types = field(text, "type").map(|both| both.split_once('/').unwrap_or((both, "")));
        let index =
            self.counts.entry((host_run, test)).and_modify(|count| *count += 1).or_insert(0);
        output.sink.push(GraphRow {
            test,
            line: Some(graph.line),
            host: Some(&*graph.host).filter(|host| !host.is_empty()),
            pid: graph.pid,
            origin: Some("log"),
            index: Some(*index),
            graph_id: None,
            algorithm,
            pattern: number("Pattern"),
            cross_nic: number("crossNic"),
            channels: number("nChannels"),
            speed_intra_gbs: speeds.and_then(|both| float(both.0)),
            speed_inter_gbs: speeds.and_then(|both| float(both.1)),
            type_intra: types.and_then(|both| path_type(both.0)),
            type_inter: types.and_then(|both| path_type(both.1)),
            same_channels: number("sameChannels"),
            channel_orders: graph
                .channels
                .ranks
                .as_deref()
                .filter(|_| whole)
                .map(slices)
                .as_deref(),
            channel_nets: whole.then(|| slices(&graph.channels.nets)).as_deref(),
        });
    }

    /// A broken block gives a row, without its channels, only if no other rank printed it whole.
    pub fn finish(mut self, output: &mut Output) {
        let mut broken = std::mem::take(&mut self.broken);
        broken.extend(self.threads.values_mut().filter_map(|thread| thread.open.take()));
        broken.sort_by_key(|graph| graph.line);
        for graph in broken {
            report(graph.line, output);
            if !self.written.contains_key(&graph.heading) {
                self.write(&graph, false, output);
                self.written.insert(graph.heading, HashSet::new());
            }
        }
    }
}

fn report(line: i64, output: &mut Output) {
    output.problems.add(Code::CutLogLine, Some(line), || {
        "a Pattern block is cut short or garbled, so its channels are unknown unless another rank printed them".to_owned()
    });
}
