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

pub(super) fn shared<T: ArrowNativeType>(values: Vec<T>) -> ScalarBuffer<T> {
    let (rows, width) = (values.len(), size_of::<T>());
    let own = Buffer::from_vec(values);
    if rows < FEWEST_ROWS || own[width..] != own[..own.len() - width] {
        return own.into();
    }
    RECENT.with_borrow_mut(|recent| {
        let fits = |(known, buffer): &(usize, Buffer)| {
            *known == width && buffer.len() >= own.len() && buffer[..width] == own[..width]
        };
        let known = recent.iter().position(fits).and_then(|at| recent.remove(at));
        let buffer = known.map_or(own, |(_, buffer)| buffer);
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
