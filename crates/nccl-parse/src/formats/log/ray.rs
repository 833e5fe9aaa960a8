//! Ray's remark after a line that also stands for similar lines of other workers.

use crate::text::number::unsigned;

/// `text` without a closing ` [repeated 7x across cluster]`, and the number in that.
#[inline]
pub(super) fn split_repeats(text: &str) -> (&str, Option<i64>) {
    // The first remark of a job goes on with a sentence in parentheses.
    if !text.ends_with("across cluster]") && !text.ends_with(".)") {
        return (text, None);
    }
    let split = || {
        let (own_text, remark) = text.rsplit_once(" [repeated ")?;
        let (count, _) = remark.split_once("x across cluster]")?;
        Some((own_text, Some(unsigned(count)?)))
    };
    split().unwrap_or((text, None))
}
