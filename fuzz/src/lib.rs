//! What the fuzz targets share. `docs/fuzzing.md` says how they are run.

mod invariants;
mod mutation;
mod parsing;

pub use invariants::{check_file, check_kind, check_rows};
pub use mutation::mutate_text;
pub use parsing::{Tables, tables, tables_of};

/// Like `fuzz_target!`, for a format of text: its inputs are also changed by [`mutate_text`].
#[macro_export]
macro_rules! text_target {
    ($($target:tt)+) => {
        libfuzzer_sys::fuzz_target!($($target)+);
        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
            $crate::mutate_text(data, size, most, seed)
        });
    };
}

/// One of the choices. The input's length picks it, so that a seed can be a file as it is.
pub fn pick<T: Copy>(bytes: &[u8], choices: &[T]) -> T {
    choices[bytes.len() % choices.len()]
}

/// The environment that a text spells out anywhere as `NAME=value`, such as in a comment.
pub fn variable(text: &str, name: &str) -> Option<String> {
    let (_, rest) = text.split_once(name)?;
    let value = rest.strip_prefix('=')?.split_whitespace().next()?;
    Some(value.to_owned())
}
