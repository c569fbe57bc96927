//! Order statistics, which assume nothing about how a sample is distributed.

/// The fewest values whose median has a 95% confidence interval.
pub const FEWEST_FOR_AN_INTERVAL: usize = 6;

/// One or more values, in ascending order.
pub struct Sample(Vec<f64>);

impl Sample {
    pub fn new(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values = Vec::from_iter(values);
        assert!(!values.is_empty(), "a sample needs a value");
        values.sort_by(f64::total_cmp);
        Self(values)
    }

    pub fn median(&self) -> f64 {
        let len = self.0.len();
        self.0[(len - 1) / 2].midpoint(self.0[len / 2])
    }

    pub fn range(&self) -> (f64, f64) {
        (self.0[0], self.0[self.0.len() - 1])
    }

    /// The 95% confidence interval of the median, by the sign test.
    ///
    /// Each value falls below the true median with probability one half. So the number that do is
    /// binomial, and the interval leaves out as many values at each end as that distribution's
    /// 2.5% tail allows.
    pub fn confidence_interval(&self) -> Option<(f64, f64)> {
        let len = self.0.len();
        // A logarithm, because 2^-len underflows in a long run.
        let mut log_probability = len as f64 * 0.5_f64.ln();
        let mut tail = 0.0;
        let mut interval = None;
        for left_out in 0..len / 2 {
            tail += log_probability.exp();
            if tail > 0.025 {
                break;
            }
            interval = Some((self.0[left_out], self.0[len - 1 - left_out]));
            log_probability += ((len - left_out) as f64 / (left_out + 1) as f64).ln();
        }
        interval
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranks(len: usize) -> Sample {
        Sample::new((1..=len).rev().map(|rank| rank as f64))
    }

    #[test]
    fn the_median_of_an_even_sample_lies_between_its_middle_values() {
        assert_eq!(ranks(4).median(), 2.5);
        assert_eq!(ranks(5).median(), 3.0);
    }

    #[test]
    fn intervals_end_at_the_ranks_of_the_sign_test() {
        assert_eq!(ranks(FEWEST_FOR_AN_INTERVAL - 1).confidence_interval(), None);
        assert_eq!(ranks(FEWEST_FOR_AN_INTERVAL).confidence_interval(), Some((1.0, 6.0)));
        assert_eq!(ranks(20).confidence_interval(), Some((6.0, 15.0)));
        assert_eq!(ranks(100).confidence_interval(), Some((40.0, 61.0)));
        assert_eq!(ranks(2000).confidence_interval(), Some((956.0, 1045.0)));
    }
}
