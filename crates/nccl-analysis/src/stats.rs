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

/// The quantile `q`, from 0 to 1, or `None` for an empty sample.
pub fn quantile(values: &mut [f64], q: f64) -> Option<f64> {
    quantiles(values, [q.clamp(0.0, 1.0)]).map(|[value]| value)
}

/// The deviation over the mean, in percent; `None` for an empty sample or a mean of zero.
pub fn cv_percent(values: &[f64]) -> Option<f64> {
    let n = values.len() as f64;
    let mean = sum_of(values, |x| x) / n;
    if values.is_empty() || mean == 0.0 {
        return None;
    }
    // Centring first keeps the digits that a sum of raw squares would cancel.
    let variance = sum_of(values, |x| (x - mean) * (x - mean)) / n;
    Some(100.0 * variance.sqrt() / mean)
}

/// Independent lanes let the compiler vectorise the sum, and lose less to rounding.
fn sum_of(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let (chunks, rest) = values.as_chunks::<8>();
    let mut lanes = [0.0; 8];
    for chunk in chunks {
        for (lane, &x) in lanes.iter_mut().zip(chunk) {
            *lane += term(x);
        }
    }
    lanes.iter().sum::<f64>() + rest.iter().map(|&x| term(x)).sum::<f64>()
}

/// `descending` lets each selection search only what lies below the previous one.
fn quantiles<const N: usize>(values: &mut [f64], descending: [f64; N]) -> Option<[f64; N]> {
    let last = values.len().checked_sub(1)?;
    if values.iter().fold(false, |nan, x| nan | x.is_nan()) {
        return Some([f64::NAN; N]);
    }
    let mut end = values.len();
    Some(descending.map(|q| {
        let rank = q * last as f64;
        let upper = rank.ceil() as usize;
        let (below, &mut high, _) = values[..end].select_nth_unstable_by(upper, f64::total_cmp);
        end = upper + 1;
        match rank.fract() {
            0.0 => high,
            weight => {
                between(below.iter().copied().fold(f64::NEG_INFINITY, f64::max), high, weight)
            }
        }
    }))
}

fn between(low: f64, high: f64, weight: f64) -> f64 {
    match high - low {
        gap if gap.is_finite() => low + gap * weight,
        _ => low * (1.0 - weight) + high * weight,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn textbook_sample() {
        let found = stats(&mut [9.0, 2.0, 4.0, 5.0, 4.0, 4.0, 5.0, 7.0]).unwrap();
        assert_eq!(found.median, 4.5);
        assert!((found.p95 - 8.3).abs() < 1e-12);
        assert_eq!(found.cv_percent, Some(40.0));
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
