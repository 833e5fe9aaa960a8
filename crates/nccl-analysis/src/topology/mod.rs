//! Topology XML as a tree: what it holds, what NCCL makes of it, and edits.
//!
//! A topology passes through five forms:
//!
//! 1. an [`Element`] is the XML, verbatim;
//! 2. an [`Inventory`] lists its devices and links, each with the [`Node`] that names it;
//! 3. a graph is what one release of NCCL builds from these, with a bandwidth on each link;
//! 4. [`Paths`] are the routes that this release finds through the graph;
//! 5. [`Graphs`] are the rings and trees that it lays along those routes.
//!
//! [`apply`] and [`fingerprint`] work on the first two forms, which are the same for all releases.

mod assemble;
mod bandwidth;
mod caveats;
mod edit;
mod element;
mod fingerprint;
mod graph;
mod inventory;
mod loadable;
mod node;
mod path_type;
mod paths;
mod release;
mod search;
mod settings;
pub mod tuning;
mod values;

pub use bandwidth::{Maker, widen};
pub use edit::{Edit, apply};
pub use element::Element;
pub use fingerprint::fingerprint;
pub use inventory::{Inventory, Item, Link};
pub use node::{Node, NodeKind};
pub use path_type::PathType;
pub use paths::{Path, Paths, paths};
pub use release::Version;
pub use search::{
    Channel, ChannelGpu, GraphKind, Graphs, Job, LoadedLink, Machine, Pattern, SearchedGraph,
    graphs,
};
pub use values::transfer_rate;
