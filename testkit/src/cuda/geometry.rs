//! A convolution's shapes. A transposed convolution is described as the one that it reverses.

use anyhow::{Result, ensure};

use super::driver::element_count;

#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub input: [usize; 4],
    pub weight: [usize; 4],
    pub output: [usize; 4],
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    /// Top and left. That at the bottom and the right follows from the output's size.
    pub padding: [usize; 2],
    pub groups: usize,
}

/// Which of a convolution's three tensors is computed from the other two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    InputGradient,
    WeightGradient,
}

impl Direction {
    /// The two operands and the target, from those of the input, the weight and the output.
    pub fn roles<T>(self, [input, weight, output]: [T; 3]) -> [T; 3] {
        match self {
            Self::Forward => [input, weight, output],
            Self::InputGradient => [output, weight, input],
            Self::WeightGradient => [input, output, weight],
        }
    }
}

impl Geometry {
    pub fn shapes(&self) -> [[usize; 4]; 3] {
        [self.input, self.weight, self.output]
    }

    pub fn check(&self) -> Result<()> {
        let Self { input, weight, output, groups, .. } = *self;
        self.shapes().into_iter().try_for_each(|shape| element_count(shape).map(drop))?;
        let mut steps = self.stride.iter().chain(&self.dilation).chain(&weight[2..]);
        ensure!(
            steps.all(|step| (1..=1024).contains(step))
                && self.padding.iter().all(|&pad| pad <= 1024)
                && input[2..].iter().chain(&output[2..]).all(|side| (1..=16_384).contains(side))
                && groups > 0
                && weight[1].checked_mul(groups) == Some(input[1])
                && weight[0] % groups == 0
                && output[..2] == [input[0], weight[0]],
            "the CUDA kernels cannot run {self:?}"
        );
        Ok(())
    }
}
