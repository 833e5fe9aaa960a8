//! Numbers the *cycles*: the passes over all sizes that `-N` repeats under one header.
//!
//! Nothing marks where one begins, so it is told by the size falling back.

use std::collections::HashMap;

use super::parameters::Parameters;
use super::row::{Name, Row};

/// Each combination of these has its own count of cycles.
#[derive(PartialEq, Eq, Hash)]
struct Labels {
    dtype: Name,
    redop: Option<Name>,
    root: Option<i64>,
}

#[derive(Default)]
pub(super) struct Cycles {
    /// The previous row's labels and cycle.
    current: Option<(Labels, i64)>,
    last_size: i64,
    earlier: HashMap<Labels, i64>,
}

impl Cycles {
    /// The cycle of the launch's next row.
    pub fn next(&mut self, row: &Row, parameters: &Parameters) -> i64 {
        let last_size = std::mem::replace(&mut self.last_size, row.size);
        if let Some((labels, cycle)) = &mut self.current
            && labels.dtype == row.dtype
            && labels.redop == row.redop
            && labels.root == row.root
        {
            if row.size < last_size || (row.size == last_size && !may_repeat(row, parameters)) {
                *cycle += 1;
            }
            return *cycle;
        }
        self.earlier.extend(self.current.take());
        let labels = Labels { dtype: row.dtype.clone(), redop: row.redop.clone(), root: row.root };
        let cycle = self.earlier.get(&labels).map_or(0, |cycle| cycle + 1);
        self.current = Some((labels, cycle));
        cycle
    }
}

/// Sizes are rounded down per peer, so within a cycle 0 repeats, as can sizes with small steps.
fn may_repeat(row: &Row, parameters: &Parameters) -> bool {
    let has_one_size =
        parameters.min_bytes.is_some() && parameters.min_bytes == parameters.max_bytes;
    let has_small_steps =
        parameters.step_bytes.is_some_and(|step| step < 16 * row.shares().unwrap_or(1));
    !has_one_size && (row.size == 0 || has_small_steps)
}
