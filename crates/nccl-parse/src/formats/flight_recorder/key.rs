//! The keys of a dump's dictionaries that are read, in every version.

use strum::{EnumCount, EnumString};

#[derive(Clone, Copy, PartialEq, EnumCount, EnumString)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Key {
    // The dump.
    Version,
    CommLibVersion,
    Entries,
    PgConfig,
    PgStatus,
    // A group, and its status.
    Desc,
    Ranks,
    LastEnqueuedCollective,
    LastStartedCollective,
    LastCompletedCollective,
    // An entry.
    RecordId,
    PgId,
    ProcessGroup,
    /// Before PyTorch 2.4, one number counted collectives, sends and receives.
    #[strum(serialize = "collective_seq_id", serialize = "seq_id")]
    CollectiveSeqId,
    #[strum(serialize = "p2p_seq_id")]
    P2pSeqId,
    OpId,
    ProfilingName,
    InputSizes,
    InputDtypes,
    OutputSizes,
    OutputDtypes,
    State,
    Retired,
    /// Only in PyTorch 2.2.
    TimeCreatedUs,
    TimeCreatedNs,
    TimeDiscoveredStartedNs,
    TimeDiscoveredCompletedNs,
    DurationMs,
    TimeoutMs,
    Frames,
    // A frame.
    Name,
    Filename,
    Line,
}
