//! The sequence of attempts by which NCCL settles on a graph.
//!
//! It first relaxes its terms, one at a time, and lowers the speed, until a layout is good enough
//! or no better one can come. Then it tries to raise that layout's speeds.

use std::sync::atomic::{AtomicBool, Ordering};

use super::attempt::{Budget, Searcher};
use super::edition::Edition;
use super::fabric::Fabric;
use super::found::{GraphKind, Pattern};
use super::layout::{Layout, Terms};
use crate::error::Error;
use crate::topology::bandwidth::Maker;
use crate::topology::path_type::PathType;
use crate::topology::settings::CrossNic;

// A build for fuzzing has fewer steps, so that it meets each limit within a millisecond.
const SAME_CHANNELS_STEPS: u32 = 256;
const FREE_STEPS: u32 = if cfg!(fuzzing) { 512 } else { 16_384 };
/// The steps after which NCCL is content with any layout.
const FUND: i64 = if cfg!(fuzzing) { 1024 } else { 524_288 };
/// Ours, for all graphs of a machine. The hardest known machine takes a twentieth of it.
const MOST_STEPS: u64 = if cfg!(fuzzing) { 10_000 } else { 150_000_000 };

/// What ends a search that NCCL would go on with.
pub(super) struct Limits<'l> {
    stop: &'l AtomicBool,
    steps: u64,
}

impl<'l> Limits<'l> {
    pub fn new(stop: &'l AtomicBool) -> Self {
        Self { stop, steps: 0 }
    }

    fn count(&mut self, steps: u64) -> Result<(), Error> {
        self.steps += steps;
        if self.stop.load(Ordering::Relaxed) {
            return Err(Error::Interrupted);
        }
        if self.steps > MOST_STEPS {
            return Err(Error::SearchTooLong { limit: MOST_STEPS });
        }
        Ok(())
    }
}

/// The end of one graph's search.
pub(super) struct Outcome {
    pub kind: GraphKind,
    /// Empty if no route was found.
    pub layout: Layout,
    pub attempts: u64,
    pub steps: u64,
}

/// The graph that is asked for.
struct Request {
    kind: GraphKind,
    least_channels: usize,
    most_channels: usize,
}

/// Searches a group's ring, its tree and, where the hardware allows one, its NVLS graph.
pub(super) fn search_all(
    fabric: &Fabric,
    cross_nic: CrossNic,
    limits: &mut Limits,
) -> Result<Vec<Outcome>, Error> {
    let mut search = |request| Sequence::new(fabric, &request, cross_nic).run(limits);
    let needs_two_rings = fabric.edition == Edition::V2_30 && nvlink_islands(fabric) == 2;
    let ring = search(Request {
        kind: GraphKind::Ring,
        least_channels: if needs_two_rings { 2 } else { 1 },
        most_channels: fabric.edition.most_ring_channels(),
    })?;
    // The fallback has one channel.
    let ring_channels = ring.layout.channel_count.max(1);
    let tree = search(Request {
        kind: GraphKind::Tree,
        least_channels: ring_channels,
        most_channels: ring_channels,
    })?;
    let mut outcomes = vec![ring, tree];
    if fabric.has_switch()
        && fabric.lowest_sm >= 90
        && let Some(most_channels) = fabric.edition.most_nvls_channels(fabric.gpus.len())
    {
        let least_channels = if fabric.is_networked { 1 } else { most_channels };
        outcomes.push(search(Request { kind: GraphKind::Nvls, least_channels, most_channels })?);
    }
    Ok(outcomes)
}

/// The sets of two or more GPUs that NVLinks join.
fn nvlink_islands(fabric: &Fabric) -> usize {
    let gpu_count = fabric.gpus.len();
    let mut labels: Vec<usize> = (0..gpu_count).collect();
    for (index, gpu) in fabric.gpus.iter().enumerate() {
        for later in index + 1..gpu_count {
            if gpu.to_gpus[later].kind == PathType::Nvl {
                labels[later] = labels[index];
            }
        }
    }
    let size = |island: usize| labels.iter().filter(|&&label| label == island).count();
    (0..gpu_count).filter(|&island| size(island) > 1).count()
}

/// The limits on a path's type that are tried, from the first to the last.
struct TypeRange {
    first: PathType,
    last: PathType,
}

impl TypeRange {
    fn spanning(kinds: impl Iterator<Item = PathType> + Clone) -> Self {
        Self {
            first: kinds.clone().fold(PathType::Sys, PathType::min),
            last: kinds.fold(PathType::Loc, PathType::max),
        }
    }

    fn intra(fabric: &Fabric) -> Self {
        if fabric.gpus.len() == 1 {
            return Self { first: PathType::Loc, last: PathType::Sys };
        }
        if fabric.edition == Edition::V2_22 {
            return Self { first: PathType::Nvl, last: PathType::Sys };
        }
        let mut kinds = Vec::new();
        for (index, gpu) in fabric.gpus.iter().enumerate() {
            let others = (0..fabric.gpus.len()).filter(|&other| other != index);
            kinds.extend(others.map(|other| gpu.to_gpus[other].kind));
        }
        Self::spanning(kinds.into_iter())
    }

    fn inter(fabric: &Fabric) -> Self {
        if fabric.edition == Edition::V2_22 || !fabric.is_networked {
            return Self { first: PathType::Pix, last: PathType::Sys };
        }
        let legs = fabric.gpus.iter().flat_map(|gpu| &gpu.to_nets);
        let range = Self::spanning(legs.map(|leg| leg.kind));
        if fabric.lowest_sm >= 90 { range } else { Self { last: PathType::Sys, ..range } }
    }
}

struct Sequence<'s> {
    fabric: &'s Fabric,
    kind: GraphKind,
    searcher: Searcher<'s>,
    /// The strictest terms, with no speeds.
    initial: Terms,
    /// Those of the next attempt.
    terms: Terms,
    last_intra: PathType,
    last_inter: PathType,
    may_cross_nics: bool,
    speeds: &'static [f32],
    /// The place in `speeds` that has been reached.
    cursor: usize,
    fund: i64,
    attempts: u64,
}

impl<'s> Sequence<'s> {
    fn new(fabric: &'s Fabric, request: &Request, setting: CrossNic) -> Self {
        let pattern = match request.kind {
            GraphKind::Ring => Pattern::Ring,
            GraphKind::Tree if fabric.gpus.len() == 1 => Pattern::Tree,
            GraphKind::Tree => Pattern::BalancedTree,
            GraphKind::Nvls => Pattern::Nvls,
        };
        let could_cross =
            fabric.nets.len() > 1 && matches!(pattern, Pattern::Ring | Pattern::BalancedTree);
        let cross_nic = if could_cross { setting } else { CrossNic::Never };
        let intra = TypeRange::intra(fabric);
        let inter = TypeRange::inter(fabric);
        let initial = Terms {
            pattern,
            speed_intra: 0.0,
            speed_inter: 0.0,
            type_intra: intra.first,
            type_inter: inter.first,
            cross_nic: if cross_nic == CrossNic::Always { 1 } else { 0 },
            same_channels: pattern != Pattern::Nvls,
            least_channels: request.least_channels,
            most_channels: request.most_channels,
        };
        let speeds = fabric.edition.speeds(fabric.lowest_sm);
        Self {
            fabric,
            kind: request.kind,
            searcher: Searcher::new(fabric, initial),
            initial,
            terms: initial,
            last_intra: intra.last,
            last_inter: inter.last,
            may_cross_nics: cross_nic == CrossNic::IfBetter,
            speeds: if fabric.is_networked { speeds.networked } else { speeds.within_host },
            cursor: 0,
            fund: FUND,
            attempts: 0,
        }
    }

    fn run(mut self, limits: &mut Limits) -> Result<Outcome, Error> {
        self.find_layout(limits)?;
        if self.should_double() {
            self.searcher.best.double();
        }
        self.raise_speeds(limits)?;
        Ok(Outcome {
            kind: self.kind,
            layout: self.searcher.best,
            attempts: self.attempts,
            steps: self.searcher.steps,
        })
    }

    fn attempt(&mut self, limits: &mut Limits) -> Result<Budget, Error> {
        let steps = if self.terms.same_channels { SAME_CHANNELS_STEPS } else { FREE_STEPS };
        self.fund -= i64::from(steps);
        self.attempts += 1;
        let steps_before = self.searcher.steps;
        let budget = self.searcher.attempt(self.terms, steps);
        limits.count(self.searcher.steps - steps_before)?;
        Ok(budget)
    }

    fn set_speeds(&mut self, cursor: usize) {
        self.cursor = cursor;
        self.terms.speed_intra = self.speeds[cursor];
        self.terms.speed_inter = self.speeds[cursor];
    }

    /// Takes the highest speed that fits, or else the lowest of all.
    fn start_at_speed(&mut self, fits: impl Fn(f32) -> bool) {
        let place = self.speeds.iter().position(|&speed| fits(speed));
        self.set_speeds(place.unwrap_or(self.speeds.len() - 1));
    }

    fn find_layout(&mut self, limits: &mut Limits) -> Result<(), Error> {
        let fabric = self.fabric;
        let mut total_gbs = fabric.total_gbs;
        if self.kind != GraphKind::Ring && fabric.card_count > 1 {
            // A chain has one link fewer than a ring.
            let cards = fabric.card_count as f64;
            total_gbs = (f64::from(total_gbs) * (cards / (cards - 1.0))) as f32;
        }
        let least_channels = self.initial.least_channels as f32;
        self.start_at_speed(|speed| {
            speed <= fabric.peak_gbs && speed * least_channels <= total_gbs
        });
        loop {
            let Budget::Left(unspent) = self.attempt(limits)? else { return Ok(()) };
            if self.searcher.best.inter_gbs() >= fabric.total_gbs || !self.relax(unspent) {
                return Ok(());
            }
        }
    }

    /// Moves to the next terms, if any are worth trying. As in a counter, each rule that has no
    /// further value goes back to its first, and the next rule moves.
    fn relax(&mut self, unspent: u32) -> bool {
        if self.free_channels() {
            return true;
        }
        self.fund += i64::from(unspent);
        if self.fund < 0 && !self.searcher.best.is_empty() {
            return false;
        }
        self.simplify_tree()
            || self.widen_intra()
            || self.widen_inter()
            || self.cross_nics()
            || self.lower_speeds()
    }

    fn free_channels(&mut self) -> bool {
        let crosses_amd_cpus =
            self.fabric.first_cpu == Maker::Amd && self.terms.type_intra == PathType::Sys;
        let moves = self.terms.same_channels && !crosses_amd_cpus;
        self.terms.same_channels = if moves { false } else { self.initial.same_channels };
        moves
    }

    fn simplify_tree(&mut self) -> bool {
        let moves = self.fabric.lowest_sm >= 90 && self.terms.pattern == Pattern::BalancedTree;
        self.terms.pattern = if moves { Pattern::Tree } else { self.searcher.best.terms.pattern };
        moves
    }

    fn widen_intra(&mut self) -> bool {
        let best = &self.searcher.best;
        let limit = self.terms.type_intra;
        let last = if self.fabric.is_networked { self.terms.type_inter } else { self.last_intra };
        let is_worth_trying = limit < last && (best.is_empty() || limit < best.terms.type_intra);
        let wider = self.fabric.edition.type_after(limit).filter(|_| is_worth_trying);
        self.terms.type_intra = wider.unwrap_or(self.initial.type_intra);
        wider.is_some()
    }

    fn widen_inter(&mut self) -> bool {
        let best = &self.searcher.best;
        let limit = self.terms.type_inter;
        let is_worth_trying = self.fabric.is_networked
            && limit < self.last_inter
            && (best.is_empty() || limit < best.terms.type_inter || limit < PathType::Pxn);
        let wider = self.fabric.edition.type_after(limit).filter(|_| is_worth_trying);
        self.terms.type_inter = wider.unwrap_or(self.initial.type_inter);
        wider.is_some()
    }

    fn cross_nics(&mut self) -> bool {
        let crossing = match self.fabric.edition {
            _ if !self.may_cross_nics || self.terms.cross_nic != 0 => None,
            Edition::V2_22 => Some(1),
            Edition::V2_30 if self.searcher.best.terms.pattern == Pattern::Tree => None,
            Edition::V2_30 => Some(2),
        };
        self.terms.cross_nic = crossing.unwrap_or(self.initial.cross_nic);
        crossing.is_some()
    }

    fn lower_speeds(&mut self) -> bool {
        let best = &self.searcher.best;
        let Some(&lower) = self.speeds.get(self.cursor + 1) else { return false };
        let moves = best.is_empty() || f64::from(lower / best.terms.speed_inter) > 0.49;
        if moves {
            self.set_speeds(self.cursor + 1);
        }
        moves
    }

    /// One channel cannot fill a fast link, so fast channels are split in two.
    fn should_double(&self) -> bool {
        let best = &self.searcher.best;
        let speed = best.terms.speed_intra;
        let has_enough = self.fabric.lowest_sm > 80 && speed < 50.0 && best.channel_count > 4;
        self.kind != GraphKind::Nvls && !best.is_empty() && speed >= 25.0 && !has_enough
    }

    fn raise_speeds(&mut self, limits: &mut Limits) -> Result<(), Error> {
        let best = &self.searcher.best;
        let found_speed = best.terms.speed_inter;
        self.searcher.current.copy_from(best);
        self.terms = Terms { least_channels: best.channel_count, ..best.terms };
        self.start_at_speed(|speed| speed <= found_speed);
        while self.cursor > 0 && self.raise_once() {
            if self.attempt(limits)? == Budget::SPENT {
                break;
            }
        }
        Ok(())
    }

    /// A ring raises both speeds. Other graphs raise one for as long as that succeeds, and until it
    /// is twice the other.
    fn raise_once(&mut self) -> bool {
        let best = &self.searcher.best;
        let Terms { speed_intra, speed_inter, .. } = self.terms;
        self.cursor -= 1;
        if self.kind == GraphKind::Ring {
            self.set_speeds(self.cursor);
        } else if self.kind == GraphKind::Nvls
            && speed_inter == best.terms.speed_inter
            && speed_inter < 2.0 * speed_intra
        {
            self.terms.least_channels = best.channel_count;
            self.terms.most_channels = best.channel_count;
            self.terms.speed_inter = self.speeds[self.cursor];
        } else if speed_intra == best.terms.speed_intra && speed_intra < 2.0 * speed_inter {
            self.terms.speed_intra = self.speeds[self.cursor];
        } else {
            return false;
        }
        true
    }
}
