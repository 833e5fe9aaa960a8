//! Communicators, put together from the lines about each.

use std::collections::{BTreeMap, HashMap};

use super::processes::Processes;
use super::{Message, Source, row};
use crate::format::Output;
use crate::problem::{Code, quote};
use crate::table::CommRow;
use crate::text::number::{float, hexadecimal, split_digits, unsigned};

const TIMINGS: [&str; 9] = [
    "total",
    "kernels",
    "alloc",
    "bootstrap",
    "allgathers",
    "topo",
    "graphs",
    "connections",
    "rest",
];

#[derive(Default)]
pub(super) struct Comm {
    /// Its `comm` column. One that is only mentioned, and never seen to start, has none.
    pub number: Option<i64>,
    pub id: Option<String>,
    pub rank: Option<i64>,
    pub calls: i64,
    pub nnodes: Option<i64>,
    process: usize,
    test: Option<i64>,
    line: i64,
    nranks: Option<i64>,
    device: Option<i64>,
    bus_id: Option<String>,
    made_by: Option<String>,
    parent: Option<i64>,
    color: Option<i64>,
    splits: i64,
    started: bool,
    completed: Option<bool>,
    ended: Option<&'static str>,
    timings: [Option<f64>; TIMINGS.len()],
}

/// What a process says about its network. It says most of it only for its first communicator.
#[derive(Default)]
struct Network {
    name: Option<String>,
    adapters: Option<Vec<String>>,
    interfaces: Option<Vec<String>>,
}

#[derive(Default)]
pub(super) struct Comms {
    all: Vec<Comm>,
    numbered: i64,
    /// A pointer belongs to one process, which may use it again for a later communicator.
    by_pointer: BTreeMap<(usize, u64), usize>,
    /// Each process's latest lookup in that map.
    latest: Vec<Option<(u64, usize)>>,
    /// Each process's communicators, and the one that each of its threads last worked on.
    of_process: HashMap<usize, Vec<usize>>,
    of_thread: HashMap<(usize, Option<i64>), usize>,
    networks: HashMap<(usize, Option<i64>), Network>,
}

/// The word after `key`.
fn value<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.split_ascii_whitespace().skip_while(|word| word.trim_start_matches('(') != key).nth(1)
}

impl std::ops::Index<usize> for Comms {
    type Output = Comm;

    fn index(&self, index: usize) -> &Comm {
        &self.all[index]
    }
}

impl Comms {
    /// The communicator at a pointer, which is made up if no line has announced it.
    #[inline]
    pub fn at(&mut self, message: &Message, pointer: u64) -> (usize, &mut Comm) {
        if let Some(&Some((latest, index))) = self.latest.get(message.process)
            && latest == pointer
        {
            return (index, &mut self.all[index]);
        }
        let index = *self.by_pointer.entry((message.process, pointer)).or_insert_with(|| {
            self.all.push(Comm {
                process: message.process,
                test: message.source.test,
                ..Comm::default()
            });
            self.all.len() - 1
        });
        self.latest.resize(self.latest.len().max(message.process + 1), None);
        self.latest[message.process] = Some((pointer, index));
        (index, &mut self.all[index])
    }

    /// The communicator that a line without a pointer is about, if there can be little doubt.
    pub fn current(&self, message: &Message) -> Option<&Comm> {
        let named = value(message.text, "comm").and_then(hexadecimal);
        let index = match named {
            Some(pointer) => self.by_pointer.get(&(message.process, pointer)),
            None => self
                .of_thread
                .get(&(message.process, message.tid))
                .filter(|&&at| self.all[at].completed != Some(true)),
        };
        index.map(|&at| &self.all[at]).or_else(|| {
            let mut live = self
                .on_device(message.process, message.record.device())
                .filter(|comm| comm.ended.is_none());
            live.next().filter(|_| live.next().is_none())
        })
    }

    fn on_device(
        &self,
        process: usize,
        device: Option<i64>,
    ) -> impl Iterator<Item = &Comm> + Clone {
        // A long job makes thousands. Its first ones say which rank it is.
        let own =
            self.of_process.get(&process).into_iter().flatten().take(64).map(|&at| &self.all[at]);
        let several =
            own.clone().map(|comm| comm.device).min() != own.clone().map(|comm| comm.device).max();
        own.filter(move |comm| !several || (device.is_some() && comm.device == device))
    }

    /// A process's rank in its first communicator of the largest size.
    pub fn rank_of(&self, process: usize, device: Option<i64>) -> Option<i64> {
        self.on_device(process, device).min_by_key(|comm| comm.nranks.map(|n| -n))?.rank
    }

    /// Reads `{FUNC }comm PTR rank R nranks N … - Init START` and its relatives.
    pub fn event(&mut self, message: Message, processes: &mut Processes, output: &mut Output) {
        let text = message.text;
        let number = |key| unsigned(split_digits(value(text, key)?).0);
        let (Some(pointer), Some(rank)) =
            (value(text, "comm").and_then(hexadecimal), number("rank"))
        else {
            return;
        };
        let start = text.contains("Init START");
        let complete = text.contains("Init COMPLETE") || text.contains("- COMPLETE");
        // NCCL 2.3.5 says only that the communicator exists.
        let bare = !message.cut
            && text.split_ascii_whitespace().count() == 6
            && number("nranks").is_some();
        if !(start || complete || bare) {
            let comm = self.at(&message, pointer).1;
            let ended = [("Destroy COMPLETE", "destroyed"), ("Abort COMPLETE", "aborted")];
            comm.ended =
                ended.iter().find(|(mark, _)| text.contains(mark)).map(|end| end.1).or(comm.ended);
            (comm.rank, comm.nnodes) = (Some(rank), number("nNodes").or(comm.nnodes));
            if message.cut && comm.ended.is_none() && number("nranks").is_some() {
                output.problems.add(Code::CutLogLine, Some(message.source.line), || {
                    format!("a communicator's line is cut short: {}", quote(text))
                });
            }
            return;
        }
        let old = self.at(&message, pointer).1;
        if old.ended.is_some()
            || old.calls > 0
            || old.completed == Some(true)
            || (old.number.is_some() && !complete)
        {
            self.by_pointer.remove(&(message.process, pointer));
            self.latest[message.process] = None;
        }
        let index = self.at(&message, pointer).0;
        if self.all[index].number.is_none() {
            self.announce(index, message, rank);
        }
        let comm = &mut self.all[index];
        comm.started |= start;
        comm.completed = (!bare).then_some(complete);
        self.of_thread.insert((message.process, message.tid), index);
        if complete {
            processes.note_running(message.process);
        }
    }

    fn announce(&mut self, index: usize, message: Message, rank: i64) {
        let text = message.text;
        let number = |key| unsigned(split_digits(value(text, key)?).0);
        let parent = value(text, "parent").and_then(hexadecimal);
        let parent = parent.and_then(|pointer| self.by_pointer.get(&(message.process, pointer)));
        let (mut id, mut above) = (value(text, "commId").map(str::to_owned), None);
        if let Some(parent) = parent.map(|&at| &mut self.all[at]) {
            parent.splits += 1;
            above = parent.number;
            // From 2.23 a split has no id, but its ranks agree on these three.
            let count = number("splitCount").or(number("childCount")).unwrap_or(parent.splits);
            id = id
                .or_else(|| Some(format!("{}/{count}/{}", parent.id.as_ref()?, number("color")?)));
        }
        self.all[index] = Comm {
            number: Some(self.numbered),
            id,
            rank: Some(rank),
            nnodes: self.all[index].nnodes,
            process: message.process,
            test: message.source.test,
            line: message.source.line,
            nranks: number("nranks"),
            device: number("cudaDev").or(message.record.device()),
            bus_id: value(text, "busId").map(str::to_owned),
            made_by: text
                .split(' ')
                .find(|word| word.starts_with("ncclComm"))
                .map(|f| f.trim_end_matches("_impl").to_owned()),
            parent: above,
            color: number("color"),
            ..Comm::default()
        };
        self.numbered += 1;
        self.of_process.entry(message.process).or_default().push(index);
    }

    /// Reads `Init timings - FUNC: rank R nranks N total 1.58 (kernels 0.26, …)`.
    pub fn timings(&mut self, message: Message) -> Option<()> {
        let comm = &mut self.all[*self.of_thread.get(&(message.process, message.tid))?];
        let own = message.text.starts_with("Init timings")
            && value(message.text, "rank").and_then(unsigned) == comm.rank;
        let seconds = |name| float(value(message.text, name)?.trim_end_matches([',', ')']));
        (own && !message.cut).then(|| comm.timings = TIMINGS.map(seconds))
    }

    pub fn network(&mut self, message: Message) {
        let Some((kind, rest)) = message.text.split_once("Using ").filter(|_| !message.cut) else {
            return;
        };
        let network = self.networks.entry((message.process, message.source.test)).or_default();
        let listed = rest.split(' ').filter_map(|word| word.strip_prefix('[')?.split_once(']'));
        let names = listed.filter(|(number, _)| unsigned(number).is_some());
        let names: Vec<_> =
            names.filter_map(|(_, name)| name.split(':').next()).map(str::to_owned).collect();
        match (kind.trim_end_matches([' ', ':']), rest.strip_prefix("network ")) {
            ("", Some(name)) => network.name = Some(name.trim_end().to_owned()),
            ("NET/IB", _) if !names.is_empty() => network.adapters = Some(names),
            ("NET/Socket", _) if !names.is_empty() => network.interfaces = Some(names),
            _ => {}
        }
    }

    pub fn finish(mut self, processes: &Processes, output: &mut Output) {
        self.all.retain(|comm| comm.number.is_some());
        self.all.sort_by_key(|comm| comm.number);
        fn texts(list: Option<&Vec<String>>) -> Option<Vec<&str>> {
            Some(list?.iter().map(String::as_str).collect())
        }
        for comm in &self.all {
            let (process, network) =
                (&processes[comm.process], self.networks.get(&(comm.process, comm.test)));
            let source = Source {
                test: comm.test,
                line: comm.line,
                host: Some(&process.host),
                pid: process.pid,
            };
            let adapters = texts(network.and_then(|network| network.adapters.as_ref()));
            let interfaces = texts(network.and_then(|network| network.interfaces.as_ref()));
            let [total, kernels, alloc, bootstrap, allgathers, topo, graphs, connections, rest] =
                comm.timings;
            output.sink.push(row!(CommRow from source;
                comm: comm.number,
                comm_id: comm.id.as_deref(),
                rank: comm.rank,
                nranks: comm.nranks,
                nnodes: comm.nnodes,
                device: comm.device,
                bus_id: comm.bus_id.as_deref(),
                made_by: comm.made_by.as_deref(),
                parent_comm: comm.parent,
                split_color: comm.color,
                started: Some(comm.started),
                completed: comm.completed,
                ended: comm.ended,
                network: network.and_then(|network| network.name.as_deref()),
                ib_adapters: adapters.as_deref(),
                socket_interfaces: interfaces.as_deref(),
                init_total_s: total,
                init_kernels_s: kernels,
                init_alloc_s: alloc,
                init_bootstrap_s: bootstrap,
                init_allgathers_s: allgathers,
                init_topo_s: topo,
                init_graphs_s: graphs,
                init_connections_s: connections,
                init_rest_s: rest,
            ));
        }
    }
}
