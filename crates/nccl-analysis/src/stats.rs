//! Order statistics and spread, with NumPy's conventions.
//!
//! Percentiles interpolate linearly, the deviation is the population's, and one NaN makes a result
//! NaN. The percentile functions reorder their input, which spares them a copy.

/// The three statistics of a sample.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// The 50th percentile.
    pub median: f64,
    /// The 95th percentile.
    pub p95: f64,
    /// The deviation over the mean, in percent; `None` where the mean is zero.
    pub cv_percent: Option<f64>,
}

/// All three statistics, or `None` for an empty sample.
///
/// ```
/// let stats = nccl_analysis::stats::stats(&mut [30.0, 10.0, 20.0]).unwrap();
/// assert_eq!(stats.median, 20.0);
/// assert_eq!(stats.p95, 29.0);
/// ```
pub fn stats(values: &mut [f64]) -> Option<Stats> {
    let cv_percent = cv_percent(values);
    let [p95, median] = quantiles(values, [0.95, 0.5])?;
    Some(Stats { median, p95, cv_percent })
}

/// The value below which a `fraction`, from 0 to 1, of the sample lies; `None` for an empty sample.
pub fn quantile(values: &mut [f64], fraction: f64) -> Option<f64> {
    let [value] = quantiles(values, [fraction.clamp(0.0, 1.0)])?;
    Some(value)
}

/// The deviation over the mean, in percent; `None` for an empty sample or a mean of zero.
pub fn cv_percent(values: &[f64]) -> Option<f64> {
    let count = values.len() as f64;
    let mean = sum_of(values, |value| value) / count;
    if values.is_empty() || mean == 0.0 {
        return None;
    }
    // Centring first keeps the digits that a sum of raw squares would cancel.
    let variance = sum_of(values, |value| (value - mean) * (value - mean)) / count;
    Some(100.0 * variance.sqrt() / mean)
}

/// Eight independent sums let the compiler vectorise, and lose less to rounding.
fn sum_of(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let (chunks, rest) = values.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for chunk in chunks {
        for (sum, &value) in sums.iter_mut().zip(chunk) {
            *sum += term(value);
        }
    }
    sums.iter().sum::<f64>() + rest.iter().map(|&value| term(value)).sum::<f64>()
}

/// The `fractions` must descend, so that each selection searches only what lies below the last.
fn quantiles<const N: usize>(values: &mut [f64], fractions: [f64; N]) -> Option<[f64; N]> {
    let last_index = values.len().checked_sub(1)?;
    // With no early exit, the compiler tests many values at a time.
    if values.iter().fold(false, |any_nan, value| any_nan | value.is_nan()) {
        return Some([f64::NAN; N]);
    }
    let mut search_end = values.len();
    Some(fractions.map(|fraction| {
        let position = fraction * last_index as f64;
        let high_index = position.ceil() as usize;
        let (below, &mut high, _) =
            values[..search_end].select_nth_unstable_by(high_index, f64::total_cmp);
        search_end = high_index + 1;
        if position.fract() == 0.0 {
            return high;
        }
        let low = below.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        interpolate(low, high, position.fract())
    }))
}

fn interpolate(low: f64, high: f64, weight: f64) -> f64 {
    let gap = high - low;
    if gap.is_finite() { low + gap * weight } else { low * (1.0 - weight) + high * weight }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn textbook_sample() {
        let summary = stats(&mut [9.0, 2.0, 4.0, 5.0, 4.0, 4.0, 5.0, 7.0]).unwrap();
        assert_eq!(summary.median, 4.5);
        assert!((summary.p95 - 8.3).abs() < 1e-12);
        assert_eq!(summary.cv_percent, Some(40.0));
    }

    #[test]
    fn degenerate_samples() {
        assert_eq!(stats(&mut []), None);
        assert_eq!(cv_percent(&[-1.0, 1.0]), None);
        assert!(stats(&mut [1.0, f64::NAN, 2.0]).unwrap().median.is_nan());
        assert_eq!(quantile(&mut [f64::INFINITY; 2], 0.5), Some(f64::INFINITY));
        assert_eq!(quantile(&mut [f64::MIN, f64::MAX], 0.5), Some(0.0));
    }

    #[test]
    fn spread_survives_a_large_offset() {
        let cv = cv_percent(&[1e12 - 1.0, 1e12 + 1.0]).unwrap();
        assert!((cv / 1e-10 - 1.0).abs() < 1e-9);
    }
}
