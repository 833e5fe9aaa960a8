//! What the reader of a format gets, and what it gives back. The readers are in `formats`.

use crate::input::Input;
use crate::problem::Problems;
use crate::table::Sink;

/// The reader of one format.
///
/// It may look as far into the input as it needs, with [`Input::head`] and [`Input::peek`], and then
/// decline the file. In that case it must have taken nothing and written nothing.
pub(crate) type Format = fn(&mut Input, &mut Output) -> Claim;

/// A reader's answer when it is offered a file or a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum Claim {
    /// It was this reader's, and has been read.
    Taken,
    /// The next reader should try it.
    Declined,
}

/// What a file turned out to be. `docs/tables.md` in the repository lists the kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(&'static str);

impl Kind {
    pub(crate) const fn new(name: &'static str) -> Self {
        Self(name)
    }

    /// The value of `files.kind`, such as `nccl_tests`.
    pub fn name(self) -> &'static str {
        self.0
    }
}

/// Where a reader puts what it finds in one file.
pub(crate) struct Output<'s, 'a> {
    pub sink: &'s mut Sink<'a>,
    pub problems: Problems,
    /// `None` until something in the file is recognised.
    pub kind: Option<Kind>,
    /// The file's name says whose it is, so an equal file of another name is no copy of it.
    pub is_told_by_name: bool,
    /// Another benchmark than nccl-tests has numbered launches, whatever the kind says.
    pub has_benchmarks: bool,
}

impl<'s, 'a> Output<'s, 'a> {
    pub fn new(sink: &'s mut Sink<'a>) -> Self {
        Self {
            sink,
            problems: Problems::default(),
            kind: None,
            is_told_by_name: false,
            has_benchmarks: false,
        }
    }
}
