//! What a dump's file name says. The dump itself does not hold its rank.

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The last number in the name, but for that of `.bz2`.
pub(super) fn rank(path: &str) -> Option<i64> {
    let name = last_part(path).trim_end_matches(".bz2");
    let mut numbers = name.rsplit(|letter: char| !letter.is_ascii_digit());
    let rank: i32 = numbers.find(|digits| !digits.is_empty())?.parse().ok()?;
    Some(rank.into())
}

/// Whether it is named as PyTorch names dumps, which is all that tells an empty or ruined one.
pub(super) fn is_dump_name(path: &str) -> bool {
    let name = last_part(path);
    let endings = [".gz", ".zst", ".xz", ".bz2", ".pkl", ".pickle"];
    let stem = endings.iter().fold(name, |name, ending| name.trim_end_matches(ending));
    let has_prefix = stem.contains("trace_rank") || stem.contains("nccl_trace");
    has_prefix && stem.ends_with(|letter: char| letter.is_ascii_digit())
}
