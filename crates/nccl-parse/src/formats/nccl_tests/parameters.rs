//! What a test program says about itself: its options, and its library's version.

use crate::text::memo::Memo;
use crate::text::number::leading_unsigned;
use crate::text::words::Words;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Parameters {
    pub nthreads: Option<i64>,
    pub ngpus: Option<i64>,
    pub min_bytes: Option<i64>,
    pub max_bytes: Option<i64>,
    pub step_factor: Option<i64>,
    pub step_bytes: Option<i64>,
    pub warmup_iters: Option<i64>,
    pub iters: Option<i64>,
    pub agg_iters: Option<i64>,
    pub validation: Option<i64>,
    pub graph: Option<i64>,
    pub unalign: Option<i64>,
}

impl Parameters {
    pub fn has_sweep(&self) -> bool {
        let has_step = self.step_factor.is_some() || self.step_bytes.is_some();
        self.min_bytes.is_some() && self.max_bytes.is_some() && has_step
    }
}

/// Reads `nThread 1 nGpus 1 minBytes 8 maxBytes 1024 step: 2(factor) warmup iters: 5 …`.
pub(super) fn parse(text: &str) -> Option<Parameters> {
    thread_local!(static LAST: Memo<Option<Parameters>> = const { Memo::new() });
    LAST.with(|last| last.get(text, parse_words))
}

fn parse_words(text: &str) -> Option<Parameters> {
    let mut parameters = Parameters::default();
    let mut words = Words::new(text);
    let mut previous = "";
    while let Some(word) = words.next() {
        // A fork may add a remark, as in `nGpus(perProc)`.
        let key_end = word.bytes().position(|byte| byte == b'(' || byte == b':');
        let key = &word[..key_end.unwrap_or(word.len())];
        let field = match (previous, key) {
            (_, "nThread" | "nThreads") => &mut parameters.nthreads,
            (_, "nGpus") => &mut parameters.ngpus,
            (_, "minBytes") => &mut parameters.min_bytes,
            (_, "maxBytes") => &mut parameters.max_bytes,
            ("warmup", "iters") | (_, "warmupIters") => &mut parameters.warmup_iters,
            ("agg", "iters") | (_, "aggIters") => &mut parameters.agg_iters,
            (_, "iters") => &mut parameters.iters,
            (_, "validation") => &mut parameters.validation,
            (_, "graph") => &mut parameters.graph,
            (_, "unalign") => &mut parameters.unalign,
            (_, "step") if words.clone().next()?.ends_with("(bytes)") => &mut parameters.step_bytes,
            (_, "step") => &mut parameters.step_factor,
            _ => {
                previous = key;
                continue;
            }
        };
        *field = words.read(leading_unsigned);
        previous = "";
    }
    parameters.min_bytes.map(|_| parameters)
}

/// Spells out `NCCL_VERSION_CODE`, whose minor field grew a digit in 2.9.
pub(super) fn library_version(code: i64) -> Option<String> {
    let major_unit = if code < 10_000 { 1000 } else { 10_000 };
    (code >= 1000)
        .then(|| format!("{}.{}.{}", code / major_unit, code % major_unit / 100, code % 100))
}
