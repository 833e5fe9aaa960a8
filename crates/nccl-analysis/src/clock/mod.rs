//! Turns a device's ticks into a host's nanoseconds, through syncs that hold both.
//!
//! A *sync* is one moment on both clocks, and its *stamp* is the host's reading. A *rate* is ticks a
//! nanosecond, or GHz.
//!
//! A GPU's clock changes speed, so each interval between syncs has its own rate. It slows down while
//! idle, which makes the rate to the next sync too low for the busy part; the median rate is
//! therefore the least that is used. A host stamp can be stale, and so too early, which makes that
//! rate too high; it is therefore believed only as far as other intervals bear it out.
//!
//! ```
//! use nccl_analysis::clock::{Clock, Sync};
//!
//! let ticks = [0, 1_000_000, 2_000_000];
//! let syncs = [Sync { row: 0, ticks: 0, ns: 500 }, Sync { row: 2, ticks: 2_000_000, ns: 1_000_500 }];
//! let clock = Clock::fit(&syncs, |row| Some(ticks[row]), None).unwrap();
//! assert_eq!(clock.line_at(1).time(ticks[1]), 500_500);
//! ```

mod fit;
mod rates;
mod sync;
#[cfg(test)]
mod tests;

pub use fit::Clock;
pub use sync::{Line, Sync};
