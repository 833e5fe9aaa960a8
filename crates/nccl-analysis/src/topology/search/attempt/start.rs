//! How a channel begins: at which GPU, in which mode, and from which NET if the job has a network.

use std::mem;

use super::{Budget, Mode, Searcher, Walk};
use crate::topology::search::edition::Edition;
use crate::topology::search::found::Pattern;
use crate::topology::search::layout::Terms;

/// The budget of its own on which the file's order is tried from each NET.
const FILE_ORDER_STEPS: u32 = 1024;

impl Searcher<'_> {
    pub(super) fn start_channel(&mut self) {
        if !self.fabric.is_networked {
            self.start_within_host();
        } else if self.current.terms.pattern == Pattern::Nvls {
            self.start_nvls_from_nets();
        } else {
            self.start_from_nets();
        }
    }

    fn first_walk(&self, gpu: usize, mode: Mode) -> Walk {
        let exit_at = match self.current.terms.pattern {
            _ if !self.fabric.is_networked => None,
            Pattern::Ring => Some(self.fabric.gpus.len() - 1),
            _ => Some(0),
        };
        Walk { gpu, position: 0, exit_at, mode, visited: 1 << gpu }
    }

    fn start_within_host(&mut self) {
        let channel = self.current.channel_count;
        if self.current.terms.pattern == Pattern::Nvls {
            return self.visit(&self.first_walk(channel, Mode::Free));
        }
        if channel == 0 {
            self.visit(&self.first_walk(0, Mode::FileOrder));
        } else {
            self.visit(&self.first_walk(self.current.order(channel - 1)[0], Mode::Replay));
        }
        if channel == 0 || !self.current.terms.same_channels {
            for gpu in 0..self.fabric.gpus.len() {
                self.visit(&self.first_walk(gpu, Mode::Free));
            }
        }
    }

    fn start_from_nets(&mut self) {
        let entries = self.fabric.entries.within(self.current.terms.type_inter);
        for net in round_from(entries, self.current.channel_count) {
            if self.claim_port(net) {
                self.start_from_net(net);
                self.release_port(net);
            }
        }
    }

    fn start_from_net(&mut self, net: usize) {
        let fabric = self.fabric;
        let channel = self.current.channel_count;
        if channel > 0 {
            let must_repeat = self.current.terms.same_channels;
            if must_repeat || fabric.edition == Edition::V2_22 {
                self.enter(net, self.current.order(channel - 1)[0], Mode::Replay);
            }
            if must_repeat {
                return;
            }
        } else if !fabric.has_switch() {
            self.try_file_order(net);
        }
        let first_gpus = &fabric.nets[net].first_gpus;
        let skipped = match fabric.edition {
            Edition::V2_22 => first_gpus.partition_point(|&gpu| gpu < channel % fabric.gpus.len()),
            Edition::V2_30 => 0,
        };
        for gpu in round_from(first_gpus, skipped) {
            let is_fast_enough = fabric.nets[net].to_gpus[gpu].gbs >= self.port_share();
            if is_fast_enough || fabric.edition == Edition::V2_30 {
                self.enter(net, gpu, Mode::Free);
            }
        }
    }

    fn try_file_order(&mut self, net: usize) {
        let main_budget = mem::replace(&mut self.budget, Budget::Left(FILE_ORDER_STEPS));
        self.enter(net, 0, Mode::FileOrder);
        if self.budget != Budget::Perfect {
            self.budget = main_budget;
        }
    }

    /// An NVLS channel's head is the relay of the first NET whose relay heads no channel yet.
    fn start_nvls_from_nets(&mut self) {
        let fabric = self.fabric;
        let channel = self.current.channel_count;
        let entries = fabric.entries.within(self.current.terms.type_inter);
        if channel >= entries.len() {
            return;
        }
        for net in round_from(entries, channel) {
            if !self.claim_port(net) {
                continue;
            }
            match (fabric.nets[net].relay, fabric.edition) {
                (Some(relay), _) if !self.is_head(relay) => {
                    self.enter(net, relay, Mode::Free);
                    return self.release_port(net);
                }
                // This release forgets to give the port back, which changes what it finds later.
                (Some(_), Edition::V2_22) => {}
                (None, Edition::V2_22) => return self.release_port(net),
                (_, Edition::V2_30) => self.release_port(net),
            }
        }
    }

    fn is_head(&self, gpu: usize) -> bool {
        (0..self.current.channel_count).any(|channel| self.current.order(channel)[0] == gpu)
    }

    fn enter(&mut self, net: usize, gpu: usize, mode: Mode) {
        let Terms { type_inter, speed_inter, .. } = self.current.terms;
        self.along(&self.fabric.nets[net].to_gpus[gpu], type_inter, speed_inter, |searcher| {
            searcher.visit(&searcher.first_walk(gpu, mode));
        });
    }

    /// What a channel takes of its port. NCCL keeps this in an integer.
    fn port_share(&self) -> f32 {
        self.current.terms.speed_inter as i32 as f32
    }

    /// Makes a NET the entry of the unfinished channel, if it may be and its port has room.
    fn claim_port(&mut self, index: usize) -> bool {
        let net = &self.fabric.nets[index];
        let share = self.port_share();
        let is_full = net.gbs - self.port_loads[net.port] < share;
        if is_full || self.mirrored_ends().is_some_and(|mirrored| mirrored.entry != net.original) {
            return false;
        }
        self.port_loads[net.port] += share;
        self.current.ends[self.current.channel_count].entry = net.original;
        self.current.latency_us = net.latency_us;
        true
    }

    fn release_port(&mut self, net: usize) {
        self.port_loads[self.fabric.nets[net].port] -= self.port_share();
    }
}

/// Goes once round a list, from a place that may lie beyond its end.
fn round_from(list: &[usize], place: usize) -> impl Iterator<Item = usize> {
    let (before, after) = list.split_at(place % list.len().max(1));
    after.iter().chain(before).copied()
}
