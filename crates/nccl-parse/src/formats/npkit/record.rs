//! The record, which is the same in every *producer*: each library that has NPKit built in.
//!
//! Its id names an event, and its *stamp* is a reading of the GPU's or the host's clock.

pub(super) const RECORD_BYTES: usize = 16;

pub(super) type Bytes = [u8; RECORD_BYTES];

pub(super) const ID_COUNT: usize = 256;

/// Which ids occur.
pub(super) type Ids = [bool; ID_COUNT];

/// From the lowest bit: 8 of id, 32 of size, 24 of rsvd and 64 of time.
#[derive(Clone, Copy)]
pub(super) struct Record(u128);

impl Record {
    #[inline]
    pub fn new(bytes: &Bytes) -> Self {
        Self(u128::from_le_bytes(*bytes))
    }

    #[inline]
    pub fn id(self) -> u8 {
        self.0 as u8
    }

    #[inline]
    pub fn size(self) -> i64 {
        ((self.0 >> 8) as u32).into()
    }

    #[inline]
    pub fn rsvd(self) -> i64 {
        (self.0 as u64 >> 40) as i64
    }

    /// Negative for a stamp that no clock gives.
    #[inline]
    pub fn stamp(self) -> i64 {
        (self.0 >> 64) as i64
    }

    /// The stamp, unless the record is blank.
    #[inline]
    pub fn reading(self) -> Option<i64> {
        (self.id() != 0 && self.stamp() > 0).then_some(self.stamp())
    }

    /// The reading, unless it is the host's and not a GPU's.
    #[inline]
    pub fn ticks(self) -> Option<i64> {
        self.reading().filter(|&stamp| !is_date(stamp))
    }
}

/// Whether nanoseconds since 1970 fall between 2001 and 2096. A GPU would count for 15 years.
#[inline]
pub(super) fn is_date(ns: i64) -> bool {
    (1_000_000_000_000_000_000..4_000_000_000_000_000_000).contains(&ns)
}

pub(super) fn ids(records: &[Bytes]) -> Ids {
    let mut present = [false; ID_COUNT];
    for record in records {
        present[usize::from(record[0])] = true;
    }
    present
}

/// The ids that occur, but for 0, which marks a record that was never written.
pub(super) fn each(ids: &Ids) -> impl Iterator<Item = u8> + Clone {
    (1..=u8::MAX).filter(|&id| ids[usize::from(id)])
}
