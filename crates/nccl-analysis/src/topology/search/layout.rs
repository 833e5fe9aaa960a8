//! A *layout*: channels through a fabric, with the settings under which they were laid.

use super::found::Pattern;
use crate::topology::path_type::PathType;

/// What stays fixed during one attempt.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub pattern: Pattern,
    pub speed_intra: f32,
    pub speed_inter: f32,
    pub type_intra: PathType,
    pub type_inter: PathType,
    pub cross_nic: u8,
    pub same_channels: bool,
    pub least_channels: usize,
    pub most_channels: usize,
}

/// The NETs of a channel, if it has any.
#[derive(Clone, Copy, Default)]
pub(super) struct Ends {
    pub entry: usize,
    pub exit: usize,
}

#[derive(Clone)]
pub(super) struct Layout {
    pub terms: Terms,
    /// The finished channels. There is room for the most, and the next may be partly written.
    pub channel_count: usize,
    /// Over all reserved legs, which decides between layouts of equal bandwidth.
    pub hops: u32,
    pub latency_us: f32,
    pub ends: Vec<Ends>,
    /// The GPUs of one channel after another.
    orders: Vec<usize>,
    gpu_count: usize,
}

impl Layout {
    pub fn empty(terms: Terms, gpu_count: usize) -> Self {
        Self {
            terms,
            channel_count: 0,
            hops: 0,
            latency_us: 0.0,
            ends: vec![Ends::default(); terms.most_channels],
            orders: vec![0; terms.most_channels * gpu_count],
            gpu_count,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.channel_count == 0
    }

    pub fn order(&self, channel: usize) -> &[usize] {
        &self.orders[channel * self.gpu_count..][..self.gpu_count]
    }

    /// Puts a GPU into the unfinished channel.
    pub fn place(&mut self, position: usize, gpu: usize) {
        self.orders[self.channel_count * self.gpu_count + position] = gpu;
    }

    pub fn intra_gbs(&self) -> f32 {
        self.channel_count as f32 * self.terms.speed_intra
    }

    pub fn inter_gbs(&self) -> f32 {
        self.channel_count as f32 * self.terms.speed_inter
    }

    pub fn beats(&self, best: &Self) -> bool {
        if self.channel_count < self.terms.least_channels {
            return false;
        }
        if self.terms.pattern == Pattern::Nvls {
            return self.channel_count > best.channel_count || self.inter_gbs() > best.inter_gbs();
        }
        if self.intra_gbs() != best.intra_gbs() {
            return self.intra_gbs() > best.intra_gbs();
        }
        self.terms.pattern == best.terms.pattern
            && self.terms.cross_nic == best.terms.cross_nic
            && self.hops < best.hops
    }

    /// Becomes a copy of a layout of the same search, without allocating.
    pub fn copy_from(&mut self, other: &Self) {
        self.terms = other.terms;
        self.channel_count = other.channel_count;
        self.hops = other.hops;
        self.latency_us = other.latency_us;
        self.ends.copy_from_slice(&other.ends);
        self.orders.copy_from_slice(&other.orders);
    }

    /// Repeats the channels at half the speed, as far as there is room. There must be a channel.
    pub fn double(&mut self) {
        let old_count = self.channel_count;
        let new_count = self.terms.most_channels.min(2 * old_count);
        let added = new_count - old_count;
        self.ends.copy_within(..added, old_count);
        self.orders.copy_within(..added * self.gpu_count, old_count * self.gpu_count);
        let growth = new_count.div_ceil(old_count) as f32;
        self.terms.speed_intra /= growth;
        self.terms.speed_inter /= growth;
        self.channel_count = new_count;
    }
}
