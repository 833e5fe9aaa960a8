//! Tells what an `INFO` message is about, from its text alone.

use super::{call_line, comms, graphs, paths, settings, tuning_line};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Topic {
    Call,
    Tuning,
    Connection,
    GraphHeading,
    GraphChannel,
    SystemLine,
    Banner,
    DriverVersion,
    Network,
    Paths,
    Setting,
    Timings,
    CommEvent,
}

impl Topic {
    /// The one list of the messages that are read, but for notes. The first arm that fits wins.
    ///
    /// `word` is the first word of `text`.
    #[inline]
    pub fn of(text: &str, word: &str) -> Option<Self> {
        let rest = &text[word.len()..];
        Some(match word {
            _ if call_line::is_call(word, rest) => Topic::Call,
            _ if tuning_line::is_tuning(word, rest) => Topic::Tuning,
            "Channel" | "Ring" | "CollNet" => Topic::Connection,
            "Pattern" => Topic::GraphHeading,
            _ if graphs::is_channel(text) => Topic::GraphChannel,
            "" | "+" => Topic::SystemLine,
            "NCCL" | "RCCL" => Topic::Banner,
            "cudaDriverVersion" => Topic::DriverVersion,
            "Using" | "NET/IB" | "NET/IB:" | "NET/Socket" => Topic::Network,
            _ if paths::is_node(word) => Topic::Paths,
            _ if settings::is_setting(rest) => Topic::Setting,
            "Init" => Topic::Timings,
            _ if comms::is_event(word) => Topic::CommEvent,
            _ => return None,
        })
    }
}
