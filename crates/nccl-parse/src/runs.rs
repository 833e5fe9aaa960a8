//! Groups neighbouring items of work, so that small ones share the fixed cost of a task.

/// Splits items into runs of neighbours that weigh at most `most` together, or are alone.
///
/// ```
/// let runs: Vec<&[u64]> = nccl_parse::runs(&[1, 2, 9, 3, 1], |&size| size, 4).collect();
/// assert_eq!(runs, [&[1, 2][..], &[9], &[3, 1]]);
/// ```
pub fn runs<T>(items: &[T], weight: impl Fn(&T) -> u64, most: u64) -> impl Iterator<Item = &[T]> {
    let mut run_weight = 0;
    items.chunk_by(move |item, next| {
        run_weight += weight(item);
        let joins = run_weight + weight(next) <= most;
        if !joins {
            run_weight = 0;
        }
        joins
    })
}
