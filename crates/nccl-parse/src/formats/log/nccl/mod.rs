//! What NCCL and RCCL themselves log: debug records, banners and proxy dumps.
//!
//! `reader` finds each record's process and hands its `message` to the module for that kind of
//! message. Those modules are named after the tables that they fill.

mod banners;
mod call_line;
mod calls;
mod comms;
mod connections;
mod graphs;
mod message;
mod notes;
mod paths;
mod plain;
mod processes;
mod proxy;
mod proxy_grammar;
mod reader;
mod settings;
mod topic;
mod tuning_line;
mod warnings;

pub(super) use plain::Plain;
pub(super) use reader::NcclReader;
