//! Why an analysis could not be done.
//!
//! The messages are written for the person who gave the input: they say what was found and, where
//! there is one, the remedy. Programs match on the variants, whose fields the messages explain.

use std::io;

/// Every failure of this crate.
#[allow(missing_docs)]
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A text names no release of NCCL that is modelled.
    #[error("expected an NCCL version from 2.6 on, like 2.22.3, found {found:?}")]
    Version { found: String },
    /// One of NCCL's environment variables has a value that means nothing.
    #[error("{name} must be {expected}, not {found:?}")]
    Setting { name: &'static str, expected: &'static str, found: String },
    /// NCCL could not use the topology as it is.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// An edit makes no sense for the topology.
    #[error(transparent)]
    Edit(#[from] EditError),
    /// The caller asked a search to end.
    #[error("the search was interrupted")]
    Interrupted,
    /// A search went on for far longer than that of any known machine.
    #[error("the search for rings and trees did not end within {limit} steps")]
    SearchTooLong { limit: u64 },
    /// A batch of spans lacks a column.
    #[error("the column {name} is missing or of another type")]
    Column { name: &'static str },
    /// A trace could not be written to its sink, or a thread could not be started.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// NCCL's tuning model has no answer.
    #[error(transparent)]
    Model(#[from] ModelError),
}

/// Why NCCL would not load a topology, would misread it, or would complete it from the hardware.
#[allow(missing_docs)]
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// A GPU is a partition of a card, or shares it with another rank.
    #[error(
        "line {line}: paths are not modelled for a GPU that is partitioned (mlopart) or shared by \
         ranks; NCCL prints its own with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=GRAPH"
    )]
    SharedGpu {
        /// That of its `gpu` element.
        line: i64,
    },
    #[error("the topology has more than {limit} devices")]
    TooLarge { limit: usize },
    #[error(
        "the topology has {found} <{element}> elements; rings and trees are searched for at most {limit}"
    )]
    TooLargeToSearch { element: &'static str, found: usize, limit: usize },
    #[error(
        "the job needs a network, but the topology has no <net> element. Ask for one host whose \
         GPUs reach each other, or dump the topology in a job with several hosts"
    )]
    NoNetwork,
    #[error("the topology has several hosts, which needs NCCL 2.21 or later")]
    SeveralHosts,
    /// A skeleton has the PCI tree without the GPUs in it, as cloud providers' files do.
    #[error(
        "the topology is a skeleton, which NCCL completes from the hardware. It lacks the <gpu> \
         elements with their dev, sm and rank, their <nvlink> elements{}. Add them, or dump the \
         whole topology with NCCL_TOPO_DUMP_FILE",
        if *.has_nets { "" } else { ", and the NICs' <net> elements with their speed" }
    )]
    Skeleton { has_nets: bool },
    #[error("no <gpu> element has a rank, so NCCL would use none; add rank=\"N\"")]
    NoRanks,
    #[error("line {line}: {description}")]
    NotANumber { line: i64, description: String },
    #[error("line {line}: <{element}> has no valid {attribute}")]
    MissingAttribute { line: i64, element: String, attribute: &'static str },
    #[error("line {line}: the busid {bus_id} is on line {first_line} too")]
    RepeatedBusId { line: i64, first_line: i64, bus_id: String },
}

/// Why an edit makes no sense for a topology.
#[allow(missing_docs)]
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EditError {
    #[error(
        "the topology has no device {device:?}; give a GPU's number, a bus id, or a name like \
         {example}"
    )]
    UnknownDevice { device: String, example: String },
    #[error("several hosts have a device {device:?}; give a name like GPU/1-1a000")]
    AmbiguousDevice { device: String },
    #[error("{device} is no GPU")]
    NotAGpu { device: String },
    #[error("{first} and {second} are not two GPUs of one host")]
    NotAPair { first: String, second: String },
    #[error("an NVLink count cannot be {count}")]
    NegativeCount { count: i64 },
    #[error("the topology has no NVLinks; give pairs of GPUs to add some")]
    NoNvlinks,
    #[error("these GPUs have no NVLinks; give pairs of GPUs to add some")]
    UnlinkedGpus,
    #[error("{first} and {second} have no NVLink to keep; set the pair's count to add one")]
    UnlinkedPair { first: String, second: String },
    #[error("these GPUs are linked through NVSwitch, not in pairs")]
    LinkedThroughSwitch,
    #[error("{device} has no PCI link")]
    NoPciLink { device: String },
    #[error("a PCI link cannot have {width} lanes")]
    PciWidth { width: i64 },
    #[error("expected gen1 to gen6, or 2.5, 5, 8, 16, 32 or 64 GT/s, found {found:?}")]
    PciSpeed { found: String },
}

/// Why NCCL's tuning model has no answer.
#[allow(missing_docs)]
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {
    #[error(
        "NCCL has no model of {name}; it has one of all_reduce, all_gather, reduce_scatter, \
         broadcast and reduce"
    )]
    Collective { name: &'static str },
    #[error("NCCL has no model of a lone rank; give more GPUs or more hosts")]
    LoneRank,
    #[error("{ranks} ranks cannot be on {nodes} nodes")]
    Nodes { ranks: u32, nodes: u32 },
    #[error("the model needs a ring and a tree graph")]
    MissingGraph,
    #[error("{variable} has {found:?}, which NCCL would fail on; expected one of {expected}")]
    UnknownName { variable: &'static str, found: String, expected: String },
    #[error("only the first entry of {variable} may lack a collective, as in ring;allreduce:tree")]
    MissingPrefix { variable: &'static str },
    #[error(
        "NCCL_ALGO and NCCL_PROTO leave no algorithm and protocol for {name} on this job, so \
         NCCL would fail, unless it has CollNet, which is not modelled"
    )]
    NothingAllowed { name: &'static str },
}
