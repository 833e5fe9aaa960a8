//! Shares the entries that must be read among an ingest's tasks.

use std::collections::HashSet;

use nccl_parse::runs;

use super::task::{Task, Terms};
use crate::source::{Entry, SourceFile, Sources};

/// Bounds a part's size, and the work that a crash can waste.
const MOST_SHARE_COST: u64 = 1 << 26;
const LEAST_SHARE_COST: u64 = 1 << 20;

pub(super) struct Plan {
    pub terms: Terms,
    pub sources: Sources,
    /// For each task, its indices into the sources' entries.
    pub shares: Vec<Vec<usize>>,
    /// In a reparse, the ids of all the files that it reads.
    pub reparsed: Option<HashSet<i64>>,
}

impl Plan {
    pub fn task(&self, number: usize) -> Task {
        let entries = self.entries_of(number).cloned().collect();
        Task { number, entries, terms: self.terms.clone() }
    }

    pub fn entries_of(&self, number: usize) -> impl Iterator<Item = &Entry> {
        self.shares[number].iter().map(|&index| &self.sources.entries[index])
    }

    /// A task's source files, in the order of its records.
    pub fn files_of(&self, number: usize) -> impl Iterator<Item = &SourceFile> {
        self.entries_of(number).flat_map(Entry::files)
    }

    /// The source files of all tasks.
    pub fn files(&self) -> impl Iterator<Item = &SourceFile> {
        (0..self.shares.len()).flat_map(|number| self.files_of(number))
    }
}

/// Splits indices into `entries` into equal shares, the same number of them for each worker.
pub(super) fn shares(entries: &[Entry], indices: &[usize], workers: usize) -> Vec<Vec<usize>> {
    let workers = workers.max(1) as u64;
    let cost = |index: &usize| entries[*index].cost();
    let total_cost: u64 = indices.iter().map(cost).sum();
    let rounds = total_cost.div_ceil(MOST_SHARE_COST * workers).max(1);
    let even_cost = total_cost / (rounds * workers);
    // Entries never fill a share exactly. Without some slack the rest would need another round.
    let share_cost = (even_cost + even_cost / 20).max(LEAST_SHARE_COST);
    runs(indices, cost, share_cost).map(<[usize]>::to_vec).collect()
}
