//! The threads that a reader may use: those of the rayon pool on which it was called, and one that
//! reads ahead.

use std::sync::mpsc::sync_channel;
use std::thread;

/// The more threads help, the faster items go, and the more it takes to bridge a pause of either side.
const AHEAD_PER_THREAD: usize = 2;

/// How many threads can help. Outside a pool, rayon would start a global one, which a forked child
/// could not use.
pub(crate) fn available() -> usize {
    rayon::current_thread_index().map_or(1, |_| rayon::current_num_threads())
}

/// Gives `consume` the items, which another thread makes meanwhile unless only one is available.
///
/// That thread is none of the pool's, because it waits for the disk and for `consume`.
pub(crate) fn read_ahead<T: Send, R>(
    mut items: impl Iterator<Item = T> + Send,
    consume: impl FnOnce(&mut dyn Iterator<Item = T>) -> R,
) -> R {
    if available() == 1 {
        return consume(&mut items);
    }
    thread::scope(|scope| {
        let (sender, receiver) = sync_channel(AHEAD_PER_THREAD * available());
        // Sending fails once `consume` has had enough.
        scope.spawn(move || items.all(|item| sender.send(item).is_ok()));
        consume(&mut receiver.into_iter())
    })
}
