//! What-if edits: a topology with other NVLinks, slower PCI links or fewer devices.
//!
//! An edit gives a new tree and leaves all else as it was, so that NCCL can load the result.

mod devices;
mod editor;

use self::editor::Editor;
use super::element::Element;
use super::inventory::Inventory;
use crate::error::Error;

/// A change to a topology.
///
/// A device is given as a GPU's `dev` number, a node's name, a bus id, a network device's name, or
/// `GPU`, `NIC` or `NET` for all of that kind.
#[allow(missing_docs)]
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Edit {
    /// Sets the count of all NVLinks from or to these GPUs.
    NvlinkCount { count: i64, gpus: Vec<String> },
    /// Sets the count between each pair of GPUs, in both directions, and links those that were not.
    PairCount { count: i64, pairs: Vec<[String; 2]> },
    /// Removes the NVLinks between GPUs, except between these pairs.
    KeepPairs { pairs: Vec<[String; 2]> },
    /// Removes all NVLinks from or to these GPUs.
    DisableNvlink { gpus: Vec<String> },
    /// Sets the lanes of these devices' PCI links.
    PciWidth { width: i64, devices: Vec<String> },
    /// Sets their speed, given like `16 GT/s` or `gen4`.
    PciSpeed { speed: String, devices: Vec<String> },
    /// Removes these devices, all below them, and the links to them.
    Remove { devices: Vec<String> },
}

/// A copy of a `system` element, with the edit made.
///
/// # Errors
///
/// [`Error::Edit`] if a device is not there, or the edit makes no sense for this topology.
pub fn apply<'a>(system: &'a Element<'a>, edit: &Edit) -> Result<Element<'a>, Error> {
    let inventory = Inventory::new(system);
    let mut editor = Editor::new(&inventory);
    match edit {
        Edit::NvlinkCount { count, gpus } => editor.set_nvlink_count(*count, gpus),
        Edit::PairCount { count, pairs } => editor.set_pair_count(*count, pairs),
        Edit::KeepPairs { pairs } => editor.keep_pairs(pairs),
        Edit::DisableNvlink { gpus } => editor.disable_nvlink(gpus),
        Edit::PciWidth { width, devices } => editor.set_pci_width(*width, devices),
        Edit::PciSpeed { speed, devices } => editor.set_pci_speed(speed, devices),
        Edit::Remove { devices } => editor.remove(devices),
    }?;
    Ok(editor.rebuild(system).unwrap_or_default())
}
