//! How an output weighs the inputs around its position.

use super::Taps;
use crate::Result;
use crate::gpu::Call;

#[derive(Clone, Copy)]
pub(crate) enum Filter {
    Linear,
    Cubic { a: f64 },
}

impl Filter {
    fn radius(self) -> f64 {
        match self {
            Self::Linear => 1.0,
            Self::Cubic { .. } => 2.0,
        }
    }

    fn weight(self, distance: f64) -> f64 {
        match (self, distance.abs()) {
            (_, x) if x >= self.radius() || x == 1.0 => 0.0,
            (Self::Linear, x) => 1.0 - x,
            (Self::Cubic { a }, x) if x < 1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
            (Self::Cubic { a }, x) => a * (((x - 5.0) * x + 8.0) * x - 4.0),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Interpolation {
    pub filter: Filter,
    /// Widens the filter where the axis shrinks.
    pub antialias: bool,
    /// Cells beyond the ends do not count. Otherwise they repeat the ends.
    pub inside_only: bool,
}

impl Interpolation {
    fn squeeze(self, scale: f64) -> f64 {
        if self.antialias { scale.min(1.0) } else { 1.0 }
    }

    /// The cells that one output weighs, on an axis that grows by `scale`.
    pub fn width(self, scale: f64) -> usize {
        (2.0 * self.filter.radius() / self.squeeze(scale)).ceil() as usize
    }

    /// For an axis that grows by `scale`, and has at least one input.
    pub fn taps(
        self,
        call: Call<'_>,
        [inputs, outputs]: [usize; 2],
        scale: f64,
        position: impl Fn(usize) -> f64,
    ) -> Result<Taps> {
        let Self { filter, inside_only, .. } = self;
        let (squeeze, count) = (self.squeeze(scale), self.width(scale));
        let (radius, last) = (filter.radius() / squeeze, inputs as i64 - 1);
        Taps::new(call, [inputs, outputs], count.min(inputs), |output, weights| {
            let position = position(output);
            let start = (position - radius).floor() as i64 + 1;
            let first = start.clamp(0, last);
            for cell in
                (start..).take(count).filter(|cell| !inside_only || (0..=last).contains(cell))
            {
                let weight = filter.weight((cell as f64 - position) * squeeze);
                weights[(cell.clamp(0, last) - first) as usize] += weight;
            }
            let total: f64 = weights.iter().sum();
            if total != 0.0 {
                weights.iter_mut().for_each(|weight| *weight /= total);
            }
            first as usize
        })
    }
}
