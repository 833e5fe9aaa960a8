//! Lets batches share the memory of a column that holds one value throughout.
//!
//! A third of a large table is such columns, and fresh pages cost more than filling them does.

use std::cell::RefCell;
use std::collections::VecDeque;

use arrow::buffer::{Buffer, ScalarBuffer};
use arrow::datatypes::ArrowNativeType;

/// Below this, sharing saves nothing.
const FEWEST_ROWS: usize = 1 << 10;
const MOST_KEPT: usize = 64;

thread_local! {
    /// Each with the width of its value. A job's threads end with it, and so does this.
    static RECENT: RefCell<VecDeque<(usize, Buffer)>> = const { RefCell::new(VecDeque::new()) };
}

/// The values as a buffer, which is that of an earlier column if both hold the same one value.
pub(super) fn shared<T: ArrowNativeType>(values: Vec<T>) -> ScalarBuffer<T> {
    let rows = values.len();
    let width = size_of::<T>();
    let bytes = Buffer::from_vec(values);
    // All values are equal if a shift by one value changes nothing.
    if rows < FEWEST_ROWS || bytes[width..] != bytes[..bytes.len() - width] {
        return bytes.into();
    }
    RECENT.with_borrow_mut(|recent| {
        let fits = |(kept_width, kept): &(usize, Buffer)| {
            *kept_width == width && kept.len() >= bytes.len() && kept[..width] == bytes[..width]
        };
        let reusable = recent.iter().position(fits).and_then(|index| recent.remove(index));
        let buffer = reusable.map_or(bytes, |(_, buffer)| buffer);
        recent.push_front((width, buffer.clone()));
        recent.truncate(MOST_KEPT);
        ScalarBuffer::new(buffer, 0, rows)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_equal_constants_share() {
        let first = shared(vec![7_i64; 5000]);
        assert_eq!(shared(vec![7_i64; 2000]).as_ptr(), first.as_ptr());
        let mut varied = vec![7_i64; 2000];
        varied[1999] = 8;
        for values in [vec![7; 6000], vec![8; 2000], varied] {
            assert_eq!(shared(values.clone()), values);
        }
        assert_eq!(shared(vec![7_i32; 2000]), vec![7; 2000]);
    }
}
