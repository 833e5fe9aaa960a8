//! The threads that a reader may use: those of the rayon pool on which it was called.

/// How many threads can help. Outside a pool, rayon would start a global one, which a forked child
/// could not use.
pub(crate) fn available() -> usize {
    rayon::current_thread_index().map_or(1, |_| rayon::current_num_threads())
}
