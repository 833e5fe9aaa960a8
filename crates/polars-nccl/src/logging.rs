//! Brings the debug messages of the Rust crates to Python's logger `polars_nccl`.
//!
//! A Rust thread never logs to Python: it could wait for the GIL while the thread that holds the GIL
//! waits for it. It only puts its message in a queue, which a Python thread empties whenever it comes
//! back from Rust. While the logger is off no message is even formatted.

use std::sync::{Mutex, PoisonError};

use log::{LevelFilter, Log, Metadata, Record};
use pyo3::prelude::*;

/// `logging.DEBUG`
const DEBUG: u8 = 10;

static QUEUE: Queue = Queue { messages: Mutex::new(Vec::new()) };

struct Queue {
    messages: Mutex<Vec<String>>,
}

impl Queue {
    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.messages.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Log for Queue {
    /// Other crates stay out: an HTTP client's messages may quote credentials.
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("nccl_")
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            let message = record.args().to_string();
            self.messages.lock().unwrap_or_else(PoisonError::into_inner).push(message);
        }
    }

    fn flush(&self) {}
}

fn python_logger(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
    py.import("logging")?.call_method1("getLogger", ("polars_nccl",))
}

fn is_on() -> bool {
    log::max_level() != LevelFilter::Off
}

/// Switches Rust's messages on or off, as Python's logger is now.
pub(crate) fn follow_level(py: Python) -> PyResult<()> {
    if !python_logger(py)?.call_method1("isEnabledFor", (DEBUG,))?.is_truthy()? {
        log::set_max_level(LevelFilter::Off);
    } else if !is_on() {
        // It fails only because an earlier call has set it.
        let _ = log::set_logger(&QUEUE);
        // These are from work that was abandoned when somebody last listened.
        QUEUE.take();
        log::set_max_level(LevelFilter::Debug);
    }
    Ok(())
}

/// Hands the waiting messages to Python's logger.
pub(crate) fn deliver(py: Python) -> PyResult<()> {
    if !is_on() {
        return Ok(());
    }
    let logger = python_logger(py)?;
    for message in QUEUE.take() {
        logger.call_method1("debug", ("%s", message))?;
    }
    Ok(())
}
