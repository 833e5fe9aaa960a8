//! The GPUs that an unfinished channel may go to next, in the order of trying them.

use std::cmp::Reverse;

use super::{Mode, Searcher, Walk};
use crate::topology::search::fabric::distance;
use crate::topology::search::found::Pattern;

/// How well placed a GPU is to leave by the channel's NET. Less is better.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NetDistance {
    gbs: Reverse<i32>,
    pci_gbs_left: Reverse<i32>,
    hops: u32,
}

impl Searcher<'_> {
    pub(super) fn push_candidates(&mut self, walk: &Walk) {
        match walk.mode {
            Mode::FileOrder => self.candidates.push(walk.position + 1),
            Mode::Replay => {
                let previous = self.current.order(self.current.channel_count - 1);
                self.candidates.push(previous[walk.position + 1]);
            }
            Mode::Free if self.fabric.has_switch() => self.push_neighbours(walk),
            Mode::Free => self.push_peers(walk),
        }
    }

    /// NVSwitches work best when each GPU has few partners, so only those beside it in the file are.
    fn push_neighbours(&mut self, walk: &Walk) {
        let legs = &self.fabric.gpus[walk.gpu].to_gpus;
        let next = (walk.gpu + 1) % legs.len();
        let previous = (walk.gpu + legs.len() - 1) % legs.len();
        let neighbours: &[usize] = match self.current.terms.pattern {
            Pattern::Ring if next != previous => &[previous, next],
            Pattern::BalancedTree if next != previous => &[next, previous],
            _ => &[next],
        };
        for &gpu in neighbours {
            if legs[gpu].hops > 0 && !walk.has_visited(gpu) {
                self.candidates.push(gpu);
            }
        }
    }

    fn push_peers(&mut self, walk: &Walk) {
        let fabric = self.fabric;
        let gpu = &fabric.gpus[walk.gpu];
        let first = self.candidates.len();
        self.candidates.extend(gpu.peers.iter().filter(|&&peer| !walk.has_visited(peer)));
        let Some(exit_at) = walk.exit_at else { return };
        let peers = &mut self.candidates[first..];
        let &mut [nearest, .., farthest] = peers else { return };
        let are_equally_near = distance(&gpu.to_gpus[nearest]) == distance(&gpu.to_gpus[farthest]);

        let entry = &fabric.nets[self.current.ends[self.current.channel_count].entry];
        let capacities = &self.capacities;
        // The sort is stable, so nearness to this GPU decides ties.
        peers.sort_by_key(|&peer| {
            let leg = &entry.to_gpus[peer];
            let pci_links = fabric.gpus[peer].pci_links;
            let pci_gbs_left =
                pci_links.map_or(-1.0, |[up, down]| capacities.left(up).min(capacities.left(down)));
            NetDistance {
                gbs: Reverse(leg.gbs as i32),
                pci_gbs_left: Reverse(pci_gbs_left as i32),
                hops: leg.hops,
            }
        });
        // This keeps the GPUs near the NET for the end, where they are needed.
        if are_equally_near && exit_at > walk.position + 1 {
            peers.reverse();
        }
    }
}
