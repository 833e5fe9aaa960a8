//! Topology XML as a tree: what it holds, what NCCL makes of it, and edits.

mod edit;
mod element;
mod fingerprint;
mod inventory;
mod node;
mod paths;
mod rules;

pub use edit::{Edit, apply};
pub use element::Element;
pub use fingerprint::fingerprint;
pub use inventory::{Inventory, Item, Link};
pub use node::{Node, NodeKind};
pub use paths::{Path, PathType, Paths, paths};
pub use rules::{Version, widen};
