//! Expression plugins. Each validates its input, calls a plain kernel and wraps the result.

mod busbw;
mod clock;
mod numbers;
mod stats;

pub(crate) use busbw::collective_name;
