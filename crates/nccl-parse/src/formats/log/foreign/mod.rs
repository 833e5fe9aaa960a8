//! *Foreign* lines: those that programs other than NCCL and nccl-tests put into a log.
//!
//! Each writer has a module, which keeps its lines and says who wrote them. What a line means for a
//! job is decided later, from the tables. A new kind of line is a [`Reader`] and an entry below.

mod inspector;
mod reader;
mod slurm;
mod sweep;
mod torch;

pub(super) use reader::ForeignLine;
use reader::Reader;

use crate::format::{Claim, Output};

/// The readers of one file. A line is offered to them in turn, until one takes it.
pub(super) struct ForeignReaders(Vec<Box<dyn Reader>>);

impl Default for ForeignReaders {
    fn default() -> Self {
        Self(vec![
            Box::new(sweep::Sweep),
            Box::new(inspector::Inspector),
            Box::new(torch::Watchdog),
            Box::new(slurm::Slurm),
            // This takes a line for its place alone, so those that know a line's words come first.
            Box::new(torch::QuotedErrors::default()),
        ])
    }
}

impl ForeignReaders {
    pub fn read_object(&mut self, text: &str, line: i64, output: &mut Output) -> Claim {
        self.offer(|reader| reader.read_object(text, line, output))
    }

    pub fn read_text(&mut self, line: &ForeignLine, output: &mut Output) -> Claim {
        self.offer(|reader| reader.read_text(line, output))
    }

    fn offer(&mut self, mut read: impl FnMut(&mut dyn Reader) -> Claim) -> Claim {
        for reader in &mut self.0 {
            if read(reader.as_mut()) == Claim::Taken {
                return Claim::Taken;
            }
        }
        Claim::Declined
    }
}
