//! One *attempt*: a depth-first search for channels under fixed terms, within a budget of steps.
//!
//! A channel grows from GPU to GPU, reserving bandwidth as it goes, and a finished channel starts
//! the next. Backtracking releases everything. This module walks the GPUs, `start` begins a channel,
//! and `candidates` says which GPU to try next. None of them allocates.

mod candidates;
mod start;

use super::edition::Edition;
use super::fabric::Fabric;
use super::found::Pattern;
use super::layout::{Ends, Layout, Terms};
use super::links::{Capacities, Leg};
use crate::topology::path_type::PathType;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Budget {
    /// The steps that may still be taken.
    Left(u32),
    /// A best layout with the most channels was found, so there is nothing more to look for.
    Perfect,
}

impl Budget {
    pub const SPENT: Self = Self::Left(0);

    fn allows_step(self) -> bool {
        matches!(self, Self::Left(1..))
    }
}

/// How a channel chooses its next GPU.
#[derive(Clone, Copy)]
enum Mode {
    FileOrder,
    /// As the previous channel did.
    Replay,
    Free,
}

/// Where an unfinished channel stands.
#[derive(Clone, Copy)]
struct Walk {
    gpu: usize,
    position: usize,
    /// The position at which it must next leave for the network.
    exit_at: Option<usize>,
    mode: Mode,
    /// A bit for each GPU on it.
    visited: u128,
}

impl Walk {
    fn has_visited(&self, gpu: usize) -> bool {
        self.visited & (1 << gpu) != 0
    }

    fn on_to(&self, gpu: usize) -> Self {
        Self { gpu, position: self.position + 1, visited: self.visited | (1 << gpu), ..*self }
    }
}

/// The state of one graph's search, which lasts from attempt to attempt.
pub(super) struct Searcher<'s> {
    fabric: &'s Fabric,
    pub current: Layout,
    pub best: Layout,
    pub steps: u64,
    budget: Budget,
    capacities: Capacities,
    /// By port, the bandwidth of the channels that enter by it.
    port_loads: Vec<f32>,
    /// The GPUs still to be tried, of every level of the recursion.
    candidates: Vec<usize>,
}

impl<'s> Searcher<'s> {
    pub fn new(fabric: &'s Fabric, terms: Terms) -> Self {
        let layout = Layout::empty(terms, fabric.gpus.len());
        Self {
            fabric,
            current: layout.clone(),
            best: layout,
            steps: 0,
            budget: Budget::SPENT,
            capacities: Capacities::new(&fabric.links),
            port_loads: vec![0.0; fabric.nets.len()],
            candidates: Vec::new(),
        }
    }

    /// Improves `best` if it can, and gives what is left of the budget.
    pub fn attempt(&mut self, terms: Terms, steps: u32) -> Budget {
        self.current.terms = terms;
        self.current.channel_count = 0;
        self.budget = Budget::Left(steps);
        self.start_channel();
        self.budget
    }

    /// Reserves a leg, goes on, and releases it. Does nothing if the leg is too far or too full.
    fn along(&mut self, leg: &Leg, limit: PathType, speed: f32, go_on: impl FnOnce(&mut Self)) {
        let kind = match self.current.terms.pattern {
            // A tree's traffic flows both ways.
            Pattern::BalancedTree | Pattern::Tree => leg.two_way_kind,
            Pattern::Ring | Pattern::Nvls => leg.kind,
        };
        if kind > limit || !self.budget.allows_step() || !self.capacities.reserve(leg, speed) {
            return;
        }
        self.current.hops += leg.hops;
        go_on(self);
        self.current.hops -= leg.hops;
        self.capacities.release(leg, speed);
    }

    fn between_gpus(&mut self, from: usize, to: usize, go_on: impl FnOnce(&mut Self)) {
        let Terms { type_intra, speed_intra, .. } = self.current.terms;
        self.along(&self.fabric.gpus[from].to_gpus[to], type_intra, speed_intra, go_on);
    }

    fn take_step(&mut self) -> bool {
        let Budget::Left(steps @ 1..) = self.budget else { return false };
        self.budget = Budget::Left(steps - 1);
        self.steps += 1;
        true
    }

    fn visit(&mut self, walk: &Walk) {
        if !self.take_step() {
            return;
        }
        self.current.place(walk.position, walk.gpu);
        let pattern = self.current.terms.pattern;
        if walk.exit_at == Some(walk.position) {
            self.leave_for_network(walk);
        } else if pattern == Pattern::Nvls {
            self.join_switch(walk.gpu, 0);
        } else if walk.position + 1 < self.fabric.gpus.len() {
            self.go_to_next_gpu(walk);
        } else if pattern == Pattern::Ring && !self.fabric.is_networked {
            let first = self.current.order(self.current.channel_count)[0];
            self.between_gpus(walk.gpu, first, Self::finish_channel);
        } else {
            self.finish_channel();
        }
    }

    fn go_to_next_gpu(&mut self, walk: &Walk) {
        let first = self.candidates.len();
        self.push_candidates(walk);
        for place in first..self.candidates.len() {
            let next = self.candidates[place];
            self.between_gpus(walk.gpu, next, |searcher| searcher.visit(&walk.on_to(next)));
        }
        self.candidates.truncate(first);
    }

    fn finish_channel(&mut self) {
        if !self.take_step() {
            return;
        }
        self.current.channel_count += 1;
        let is_full = self.current.channel_count >= self.current.terms.most_channels;
        if self.current.beats(&self.best) {
            self.best.copy_from(&self.current);
            if is_full {
                self.budget = Budget::Perfect;
            }
        }
        if !is_full {
            self.start_channel();
        }
        self.current.channel_count -= 1;
    }

    /// Reserves the legs of an NVLS channel from this one on: first the switch's to every GPU, and
    /// then every GPU's to the switch.
    fn join_switch(&mut self, head: usize, leg_number: usize) {
        let fabric = self.fabric;
        let gpu_count = fabric.gpus.len();
        if leg_number == 2 * gpu_count {
            return self.finish_channel();
        }
        let gpu = leg_number % gpu_count;
        let legs = &fabric.switch_legs[gpu];
        let leg = if leg_number < gpu_count { &legs.from_switch } else { &legs.to_switch };
        let Terms { type_intra, speed_intra, .. } = self.current.terms;
        let (limit, speed) = match fabric.edition {
            _ if gpu != head => (type_intra, speed_intra),
            Edition::V2_22 => (PathType::Dis, 2.0 * speed_intra),
            Edition::V2_30 => (PathType::Net, 2.0 * speed_intra),
        };
        self.along(leg, limit, speed, |searcher| searcher.join_switch(head, leg_number + 1));
    }

    fn leave_for_network(&mut self, walk: &Walk) {
        let fabric = self.fabric;
        let gpu = &fabric.gpus[walk.gpu];
        let Terms { pattern, type_inter, speed_inter, .. } = self.current.terms;
        let is_balanced = pattern == Pattern::BalancedTree;
        let speed = if is_balanced { speed_inter / 2.0 } else { speed_inter };
        let exit_at = (is_balanced && walk.position == 0).then_some(1);
        let onward = Walk { exit_at, ..*walk };
        for &net in gpu.exits.within(type_inter) {
            if self.permits_exit(net, walk.position) {
                self.along(&gpu.to_nets[net], type_inter, speed, |searcher| {
                    let channel = searcher.current.channel_count;
                    searcher.current.ends[channel].exit = fabric.nets[net].original;
                    searcher.visit(&onward);
                });
            }
        }
    }

    fn permits_exit(&self, net: usize, position: usize) -> bool {
        let Terms { pattern, cross_nic, .. } = self.current.terms;
        let ends = self.current.ends[self.current.channel_count];
        let entry = &self.fabric.nets[ends.entry];
        let exit = &self.fabric.nets[net];
        let fits_pattern = match pattern {
            Pattern::Tree => exit.original == ends.entry,
            Pattern::BalancedTree if position > 0 => exit.original == ends.exit,
            _ => true,
        };
        let stays_on_rail = match (entry.rail, exit.rail) {
            (Some(entry_rail), Some(exit_rail)) => entry_rail == exit_rail,
            _ => entry.port == exit.port,
        };
        fits_pattern
            && (cross_nic != 0 || stays_on_rail)
            && entry.plane.zip(exit.plane).is_none_or(|(one, other)| one == other)
            && self.mirrored_ends().is_none_or(|mirrored| mirrored.exit == exit.original)
    }

    /// The NETs that the unfinished channel must use, where channels that cross NICs come in pairs
    /// of opposite direction.
    fn mirrored_ends(&self) -> Option<Ends> {
        let Terms { pattern, cross_nic, .. } = self.current.terms;
        let comes_in_pairs = match self.fabric.edition {
            Edition::V2_22 => cross_nic == 1,
            Edition::V2_30 => cross_nic == 2 && pattern == Pattern::Ring,
        };
        let channel = self.current.channel_count;
        if !comes_in_pairs || channel.is_multiple_of(2) {
            return None;
        }
        let previous = self.current.ends[channel - 1];
        Some(Ends { entry: previous.exit, exit: previous.entry })
    }
}
