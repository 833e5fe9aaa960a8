//! Communicators, put together from the lines about each, and written when the file ends.
//!
//! A line names a communicator by its pointer, which belongs to one process and may be used again
//! for a later one. A [`Comm`] is one rank's part of a communicator, and gives one row of `comms`.

use std::ops::Index;

use foldhash::{HashMap, HashSet};

use super::message::{CUT_LOG_LINE, Message, ThreadId};
use super::processes::Processes;
use crate::format::Output;
use crate::formats::log::source::{Source, row};
use crate::problem::quote;
use crate::table::{CommRow, texts};
use crate::text::number::{float, hexadecimal, leading_unsigned, unsigned};

/// A long job makes thousands in each process. So many of the first say which rank it is.
const MOST_SEARCHED: usize = 64;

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
    timings: Timings,
}

/// The seconds that each step of the initialisation took.
#[derive(Default)]
struct Timings {
    total: Option<f64>,
    kernels: Option<f64>,
    alloc: Option<f64>,
    bootstrap: Option<f64>,
    allgathers: Option<f64>,
    topo: Option<f64>,
    graphs: Option<f64>,
    connections: Option<f64>,
    rest: Option<f64>,
}

/// What a process says about its network. It says most of it only for its first communicator.
#[derive(Default)]
struct Network {
    name: Option<String>,
    adapters: Option<Vec<String>>,
    interfaces: Option<Vec<String>>,
}

/// What the first and the last line of one rank's initialisation both say, whoever seems to write.
#[derive(PartialEq, Eq, Hash)]
struct Initialisation {
    pointer: u64,
    rank: i64,
    id: Option<String>,
    color: Option<i64>,
}

/// The maps lead to indices into `all`.
#[derive(Default)]
pub(super) struct Comms {
    all: Vec<Comm>,
    next_number: i64,
    /// By process and pointer.
    by_pointer: HashMap<(usize, u64), usize>,
    of_process: HashMap<usize, Vec<usize>>,
    /// The one that each thread last worked on.
    of_thread: HashMap<ThreadId, usize>,
    /// Those that have started and not completed.
    under_way: HashMap<Initialisation, usize>,
    /// By process and launch.
    networks: HashMap<(usize, Option<i64>), Network>,
}

/// Tells by its first word a message that may mark a step in a communicator's life.
#[inline]
pub(super) fn is_event(word: &str) -> bool {
    word == "comm" || word == "[Rank" || word.starts_with("ncclComm")
}

fn word_after<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.split_ascii_whitespace().skip_while(|word| word.trim_start_matches('(') != key).nth(1)
}

fn number_after(text: &str, key: &str) -> Option<i64> {
    leading_unsigned(word_after(text, key)?)
}

fn pointer_after(text: &str, key: &str) -> Option<u64> {
    hexadecimal(word_after(text, key)?)
}

impl Index<usize> for Comms {
    type Output = Comm;

    fn index(&self, index: usize) -> &Comm {
        &self.all[index]
    }
}

impl Comms {
    /// The index and the communicator at a pointer, which is made up if no line has announced it.
    #[inline]
    pub fn at(&mut self, process: usize, test: Option<i64>, pointer: u64) -> (usize, &mut Comm) {
        let index = *self.by_pointer.entry((process, pointer)).or_insert_with(|| {
            self.all.push(Comm { process, test, ..Comm::default() });
            self.all.len() - 1
        });
        (index, &mut self.all[index])
    }

    /// The communicator that a line is about, if there can be little doubt. It need not name one.
    pub fn meant_by(&self, message: &Message) -> Option<&Comm> {
        let is_initialising = |index: &&usize| self.all[**index].completed != Some(true);
        let index = match pointer_after(message.text, "comm") {
            Some(pointer) => self.by_pointer.get(&(message.process, pointer)),
            None => self.of_thread.get(&message.thread()).filter(is_initialising),
        };
        if let Some(&index) = index {
            return Some(&self.all[index]);
        }
        let on_device = self.on_device(message.process, message.record.device());
        let mut live = on_device.filter(|comm| comm.ended.is_none());
        let first = live.next()?;
        live.next().is_none().then_some(first)
    }

    /// A process's first communicators. If it drives several devices, only those on this one.
    fn on_device(&self, process: usize, device: Option<i64>) -> impl Iterator<Item = &Comm> {
        let indices = self.of_process.get(&process).into_iter().flatten().take(MOST_SEARCHED);
        let comms = indices.map(|&index| &self.all[index]);
        let devices = comms.clone().map(|comm| comm.device);
        let has_one_device = devices.clone().min() == devices.max();
        comms.filter(move |comm| has_one_device || (device.is_some() && comm.device == device))
    }

    /// A process's rank in its first communicator of the largest size.
    pub fn rank_of(&self, process: usize, device: Option<i64>) -> Option<i64> {
        let comms = self.on_device(process, device);
        comms.min_by_key(|comm| comm.nranks.map(|nranks| -nranks))?.rank
    }

    /// Reads `{FUNC }comm PTR rank R nranks N … - Init START` and its relatives.
    pub fn read_event(
        &mut self,
        message: &Message,
        processes: &mut Processes,
        output: &mut Output,
    ) {
        let text = message.text;
        let Some(pointer) = pointer_after(text, "comm") else { return };
        let Some(rank) = number_after(text, "rank") else { return };
        let is_start = text.contains("Init START");
        let is_complete = text.contains("Init COMPLETE") || text.contains("- COMPLETE");
        // NCCL 2.3.5 says only that the communicator exists.
        let is_bare = !message.is_cut
            && text.split_ascii_whitespace().count() == 6
            && number_after(text, "nranks").is_some();
        if !(is_start || is_complete || is_bare) {
            return self.read_mention(message, pointer, rank, output);
        }

        let id = word_after(text, "commId").map(str::to_owned);
        let initialisation =
            Initialisation { pointer, rank, id, color: number_after(text, "color") };
        if is_complete && let Some(index) = self.complete_torn(message, &initialisation, processes)
        {
            processes.note_running(self.all[index].process);
            return;
        }

        let (_, earlier) = self.at(message.process, message.source.test, pointer);
        let was_in_use =
            earlier.ended.is_some() || earlier.calls > 0 || earlier.completed == Some(true);
        let starts_again = earlier.number.is_some() && !is_complete;
        if was_in_use || starts_again {
            // The pointer now belongs to another communicator.
            self.by_pointer.remove(&(message.process, pointer));
        }
        let (index, comm) = self.at(message.process, message.source.test, pointer);
        if comm.number.is_none() {
            self.announce(index, message, rank);
        }
        let comm = &mut self.all[index];
        if is_start {
            comm.started = true;
            self.under_way.insert(initialisation, index);
        }
        comm.completed = if is_bare { None } else { Some(is_complete) };
        self.of_thread.insert(message.thread(), index);
        if is_complete {
            processes.note_running(message.process);
        }
    }

    /// Completes an initialisation that another process seems to have started, because other output
    /// tore the head off one of its two records. Gives its index if it did.
    fn complete_torn(
        &mut self,
        message: &Message,
        initialisation: &Initialisation,
        processes: &Processes,
    ) -> Option<usize> {
        let index = self.under_way.remove(initialisation)?;
        let starter = self.all[index].process;
        let place = (message.process, initialisation.pointer);
        let own = self.by_pointer.get(&place).map(|&own| &self.all[own]);
        if starter == message.process || own.is_some_and(|own| own.completed == Some(false)) {
            return None;
        }
        let nnodes = own.and_then(|own| own.nnodes);
        let start_is_torn = processes[starter].pid.is_none();
        let end_is_torn = message.record.pid.is_none();
        // Part of a host's name looks like another host, so then only an id is proof.
        if !start_is_torn && !end_is_torn && initialisation.id.is_none() {
            return None;
        }
        let is_named_better = processes[starter].host.len() < processes[message.process].host.len();
        let comm = &mut self.all[index];
        comm.completed = Some(true);
        if is_named_better {
            comm.process = message.process;
            comm.test = message.source.test;
            comm.nnodes = nnodes.or(comm.nnodes);
            self.by_pointer.insert(place, index);
            self.of_process.entry(message.process).or_default().push(index);
            self.of_thread.insert(message.thread(), index);
        }
        Some(index)
    }

    /// Counts the communicators without a writer in a log whose others have one. Those that repeat
    /// another's rank give no row.
    fn settle_torn(&mut self, processes: &Processes, output: &mut Output) {
        let is_torn = |comm: &Comm| processes[comm.process].pid.is_none();
        if self.all.iter().all(is_torn) || !self.all.iter().any(is_torn) {
            return;
        }
        let member = |comm: &Comm| comm.id.clone().zip(comm.rank);
        let whole: HashSet<(String, i64)> =
            self.all.iter().filter(|comm| !is_torn(comm)).filter_map(member).collect();
        for comm in self.all.iter().filter(|comm| is_torn(comm)) {
            output.problems.add(CUT_LOG_LINE, Some(comm.line), || {
                "a communicator's line has lost its host and process".to_owned()
            });
        }
        self.all.retain(|comm| {
            !is_torn(comm) || member(comm).is_none_or(|member| !whole.contains(&member))
        });
    }

    /// Reads a line about a communicator that neither starts nor completes its initialisation.
    fn read_mention(&mut self, message: &Message, pointer: u64, rank: i64, output: &mut Output) {
        let text = message.text;
        let (_, comm) = self.at(message.process, message.source.test, pointer);
        if text.contains("Destroy COMPLETE") {
            comm.ended = Some("destroyed");
        } else if text.contains("Abort COMPLETE") {
            comm.ended = Some("aborted");
        }
        comm.rank = Some(rank);
        comm.nnodes = number_after(text, "nNodes").or(comm.nnodes);
        if message.is_cut && comm.ended.is_none() && number_after(text, "nranks").is_some() {
            output.problems.add(CUT_LOG_LINE, Some(message.source.line), || {
                format!("a communicator's line is cut short: {}", quote(text))
            });
        }
    }

    /// Gives a communicator its number, and all that the first line about it says.
    fn announce(&mut self, index: usize, message: &Message, rank: i64) {
        let text = message.text;
        let mut id = word_after(text, "commId").map(str::to_owned);
        let mut parent_number = None;
        if let Some(pointer) = pointer_after(text, "parent")
            && let Some(&parent_index) = self.by_pointer.get(&(message.process, pointer))
        {
            let parent = &mut self.all[parent_index];
            parent.splits += 1;
            parent_number = parent.number;
            id = id.or_else(|| split_id(parent, text));
        }
        let function = text.split(' ').find(|word| word.starts_with("ncclComm"));
        self.all[index] = Comm {
            number: Some(self.next_number),
            id,
            rank: Some(rank),
            nnodes: self.all[index].nnodes,
            process: message.process,
            test: message.source.test,
            line: message.source.line,
            nranks: number_after(text, "nranks"),
            device: number_after(text, "cudaDev").or(message.record.device()),
            bus_id: word_after(text, "busId").map(str::to_owned),
            made_by: function.map(|name| name.trim_end_matches("_impl").to_owned()),
            parent: parent_number,
            color: number_after(text, "color"),
            ..Comm::default()
        };
        self.next_number += 1;
        self.of_process.entry(message.process).or_default().push(index);
    }

    /// Reads `Init timings - FUNC: rank R nranks N total 1.58 (kernels 0.26, …)`.
    pub fn read_timings(&mut self, message: &Message) {
        let text = message.text;
        if message.is_cut || !text.starts_with("Init timings") {
            return;
        }
        let Some(&index) = self.of_thread.get(&message.thread()) else { return };
        let comm = &mut self.all[index];
        if word_after(text, "rank").and_then(unsigned) != comm.rank {
            return;
        }
        let seconds = |step| float(word_after(text, step)?.trim_end_matches([',', ')']));
        comm.timings = Timings {
            total: seconds("total"),
            kernels: seconds("kernels"),
            alloc: seconds("alloc"),
            bootstrap: seconds("bootstrap"),
            allgathers: seconds("allgathers"),
            topo: seconds("topo"),
            graphs: seconds("graphs"),
            connections: seconds("connections"),
            rest: seconds("rest"),
        };
    }

    /// Reads `Using network IB` and `NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/IB`.
    pub fn read_network(&mut self, message: &Message) {
        if message.is_cut {
            return;
        }
        let Some((transport, rest)) = message.text.split_once("Using ") else { return };
        let network = self.networks.entry((message.process, message.source.test)).or_default();
        let devices: Vec<String> = rest.split(' ').filter_map(listed_device).collect();
        match (transport.trim_end_matches([' ', ':']), rest.strip_prefix("network ")) {
            ("", Some(name)) => network.name = Some(name.trim_end().to_owned()),
            ("NET/IB", _) if !devices.is_empty() => network.adapters = Some(devices),
            ("NET/Socket", _) if !devices.is_empty() => network.interfaces = Some(devices),
            _ => {}
        }
    }

    pub fn finish(mut self, processes: &Processes, output: &mut Output) {
        self.all.retain(|comm| comm.number.is_some());
        self.all.sort_by_key(|comm| comm.number);
        self.settle_torn(processes, output);
        let unknown_network = Network::default();
        for comm in &self.all {
            let process = &processes[comm.process];
            let network = self.networks.get(&(comm.process, comm.test)).unwrap_or(&unknown_network);
            let source = Source {
                test: comm.test,
                line: comm.line,
                host: Some(&process.host),
                pid: process.pid,
            };
            let adapters = network.adapters.as_deref().map(texts);
            let interfaces = network.interfaces.as_deref().map(texts);
            output.sink.push(row!(CommRow from source;
                origin: Some("log"),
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
                network: network.name.as_deref(),
                ib_adapters: adapters.as_deref(),
                socket_interfaces: interfaces.as_deref(),
                init_total_s: comm.timings.total,
                init_kernels_s: comm.timings.kernels,
                init_alloc_s: comm.timings.alloc,
                init_bootstrap_s: comm.timings.bootstrap,
                init_allgathers_s: comm.timings.allgathers,
                init_topo_s: comm.timings.topo,
                init_graphs_s: comm.timings.graphs,
                init_connections_s: comm.timings.connections,
                init_rest_s: comm.timings.rest,
            ));
        }
    }
}

/// From 2.23 a split has no id, but its ranks agree on its parent, its count and its colour.
fn split_id(parent: &Comm, text: &str) -> Option<String> {
    let stated_count = number_after(text, "splitCount").or(number_after(text, "childCount"));
    let count = stated_count.unwrap_or(parent.splits);
    Some(format!("{}/{count}/{}", parent.id.as_ref()?, number_after(text, "color")?))
}

/// The name in `[0]mlx5_0:1/IB`.
fn listed_device(word: &str) -> Option<String> {
    let (index, device) = word.strip_prefix('[')?.split_once(']')?;
    let name = device.split(':').next()?;
    unsigned(index).is_some().then(|| name.to_owned())
}
