//! Spreads spans over lanes, so that on each lane they only nest or follow one another.

/// Bounds the search where spans come in no order at all.
const MOST_SEARCHED: usize = 256;

#[derive(Default)]
pub(super) struct Lane {
    /// No span may start before this.
    floor: i64,
    /// The ends of the open spans, outermost first, each with what is to be written then.
    open: Vec<(i64, Vec<u8>)>,
    pub tid: Option<i64>,
}

impl Lane {
    fn fits(&self, start: i64, end: i64, may_nest: bool) -> bool {
        let around = self.open.iter().rfind(|(until, _)| *until > start);
        start >= self.floor && around.is_none_or(|(until, _)| may_nest && end <= *until)
    }

    /// Closes the spans that end by `time`, innermost first.
    pub fn advance(&mut self, time: i64, out: &mut Vec<u8>) {
        self.floor = time;
        while let Some((_, closing)) = self.open.pop_if(|(until, _)| *until <= time) {
            out.extend_from_slice(&closing);
        }
    }

    pub fn hold(&mut self, end: i64, closing: Vec<u8>) {
        self.open.push((end, closing));
    }
}

/// The number of the first lane that has room, which may be a new one.
pub(super) fn choose(lanes: &mut Vec<Lane>, start: i64, end: i64, may_nest: bool) -> usize {
    let mut recent = lanes.len().saturating_sub(MOST_SEARCHED)..lanes.len();
    recent.find(|&index| lanes[index].fits(start, end, may_nest)).unwrap_or_else(|| {
        lanes.push(Lane::default());
        lanes.len() - 1
    })
}
