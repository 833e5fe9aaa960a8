//! Numbers the sweeps that `-N` repeats under one header.

use std::collections::HashMap;

use super::Parameters;
use crate::perf::row::{Name, Row};

/// A sweep's labels. Each combination has its own count of cycles.
type Labels = (Name, Option<Name>, Option<i64>);

#[derive(Default)]
pub(super) struct Cycles {
    current: Option<(Labels, i64)>,
    last_size: i64,
    earlier: HashMap<Labels, i64>,
}

impl Cycles {
    pub fn next(&mut self, row: &Row, parameters: &Parameters) -> i64 {
        let last_size = std::mem::replace(&mut self.last_size, row.size);
        if let Some((labels, cycle)) = &mut self.current
            && (&labels.0, &labels.1, labels.2) == (&row.dtype, &row.redop, row.root)
        {
            // Sizes are rounded down per peer, so within a sweep 0 repeats, as can small steps.
            let one_size =
                parameters.min_bytes.is_some() && parameters.min_bytes == parameters.max_bytes;
            let small_steps =
                parameters.step_bytes.is_some_and(|step| step < 16 * row.shares().unwrap_or(1));
            let may_repeat = !one_size && (row.size == 0 || small_steps);
            *cycle += i64::from(row.size < last_size || (row.size == last_size && !may_repeat));
            return *cycle;
        }
        self.earlier.extend(self.current.take());
        let labels = (row.dtype.clone(), row.redop.clone(), row.root);
        let cycle = self.earlier.get(&labels).map_or(0, |cycle| cycle + 1);
        self.current = Some((labels, cycle));
        cycle
    }
}
