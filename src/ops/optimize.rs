//! The arithmetic of an optimiser's step. Nothing here is tracked.

use std::ops::Range;

use crate::gpu::{Axis, Call, Cost, Job, Kernel, Span, Storage};
use crate::{DType, Result, Tensor};

/// The norm kernel turns each `BLOCK` values into `PARTS` that have the same norm.
const BLOCK: usize = 512;
const PARTS: usize = 8;

fn norm_kernel() -> Kernel {
    Kernel::new("optimize/norm").with("block", BLOCK).with("parts", PARTS)
}

fn blend_kernel() -> Kernel {
    Kernel::new("optimize/blend")
}

fn update_kernels() -> [Kernel; 3] {
    [Kernel::new("optimize/sgd"), Kernel::new("optimize/moments"), Kernel::new("optimize/adamw")]
}

pub(super) fn kernels() -> Vec<Kernel> {
    [norm_kernel(), blend_kernel()].into_iter().chain(update_kernels()).collect()
}

/// A tensor times a number.
#[derive(Clone, Copy)]
pub(crate) struct Scaled<'a> {
    pub tensor: &'a Tensor,
    pub factor: f64,
}

/// The sum of two terms of one shape. An absent `a` is zeros.
pub(crate) fn blend(call: Call<'_>, a: Option<Scaled<'_>>, b: Scaled<'_>) -> Result<Tensor> {
    let output = call.output(b.tensor.shape(), DType::F32)?;
    let inputs = [("a", a.map(|a| a.tensor.storage())), ("b", Some(b.tensor.storage()))];
    call.each(blend_kernel(), output.len(), &inputs, &[("output", Some(output.storage()))])
        .param("factors", [a.map_or(0.0, |a| a.factor as f32), b.factor as f32])
        .param("has_a", a.is_some())
        .visit()?;
    Ok(output)
}

fn shortened(len: usize) -> usize {
    len.div_ceil(BLOCK) * PARTS
}

/// Writes [`shortened`] values with the norm of `input` to `output`, from `offset` on.
fn shorten(call: Call<'_>, input: &Storage, output: &Storage, offset: usize) -> Result<()> {
    let len = input.words();
    call.job(norm_kernel(), [Axis::parallel("blocks", len.div_ceil(BLOCK))])
        .param("len", len)
        .param("offset", offset)
        .read("input", input, [len], |[blocks]| [blocks.elements(BLOCK, len)])
        .write("output", output, [output.words()], |[blocks]| {
            [Span::new(offset + blocks.start * PARTS, offset + blocks.end * PARTS)]
        })
        .run(|[blocks]| {
            let run = (BLOCK / PARTS) as u64;
            Cost::flat((blocks.len() * PARTS) as u64, 64, run + 1, run + 1)
        })
}

/// The Euclidean norm of each tensor, after one wait. It is infinity if a value is not finite.
pub(crate) fn norms(call: Call<'_>, tensors: &[&Tensor]) -> Result<Vec<f64>> {
    let mut total = 0;
    let place = |tensor: &&Tensor| {
        let (start, mut len) = (total, shortened(tensor.len()));
        while len > BLOCK {
            len = shortened(len);
        }
        total += len;
        start..total
    };
    let places: Vec<Range<usize>> = tensors.iter().map(place).collect();
    let results = call.output(&[total], DType::F32)?;
    for (tensor, place) in tensors.iter().zip(&places) {
        let mut partial: Option<Storage> = None;
        loop {
            let input = partial.as_ref().unwrap_or(tensor.storage());
            if shortened(input.words()) <= BLOCK {
                shorten(call, input, results.storage(), place.start)?;
                break;
            }
            let output = call.scratch(shortened(input.words()))?;
            shorten(call, input, &output, 0)?;
            partial = Some(output);
        }
    }
    let values = results.read_words::<f32>(call.op)?;
    let norm = |parts: &[f32]| parts.iter().fold(0.0, |norm: f64, &part| norm.hypot(part.into()));
    Ok(places.into_iter().map(|place| norm(&values[place])).collect())
}

/// The update of one weight, into new tensors.
pub(crate) struct Update<'a> {
    pub call: Call<'a>,
    pub weight: &'a Tensor,
    pub gradient: &'a Tensor,
    /// What clipping multiplies the gradient by.
    pub clip: f64,
    pub learning_rate: f64,
    pub weight_decay: f64,
    /// Element `slot` becomes 1 if a result is not finite.
    pub overflows: &'a Tensor,
    pub slot: usize,
}

impl Update<'_> {
    fn blank(&self) -> Result<Tensor> {
        self.call.output(self.weight.shape(), DType::F32)
    }

    fn job<'a, const IN: usize, const OUT: usize>(
        &'a self,
        kernel: Kernel,
        inputs: [(&'static str, Option<&'a Tensor>); IN],
        outputs: [(&'static str, Option<&'a Tensor>); OUT],
    ) -> Job<'a, 1> {
        let stored = |(name, tensor): (_, Option<&'a Tensor>)| (name, tensor.map(Tensor::storage));
        let own = [Span::new(self.slot, self.slot + 1)];
        (self.call.each(kernel, self.weight.len(), &inputs.map(stored), &outputs.map(stored)))
            .update("overflows", self.overflows.storage(), [self.overflows.len()], move |_| own)
            .param("slot", self.slot)
            .param("clip", self.clip as f32)
    }

    /// The new weight and, with momentum, the new velocity.
    pub fn sgd(
        &self,
        momentum: f64,
        nesterov: bool,
        velocity: Option<&Tensor>,
    ) -> Result<(Tensor, Vec<Tensor>)> {
        let [kernel, ..] = update_kernels();
        let new_weight = self.blank()?;
        let new_velocity = (momentum > 0.0).then(|| self.blank()).transpose()?;
        self.job(
            kernel,
            [
                ("weight", Some(self.weight)),
                ("gradient", Some(self.gradient)),
                ("velocity", velocity),
            ],
            [("new_weight", Some(&new_weight)), ("new_velocity", new_velocity.as_ref())],
        )
        .param("learning_rate", self.learning_rate as f32)
        .param("weight_decay", self.weight_decay as f32)
        .param("momentum", momentum as f32)
        .param("nesterov", nesterov)
        .param("has_velocity", velocity.is_some())
        .param("keeps_velocity", new_velocity.is_some())
        .visit()?;
        Ok((new_weight, new_velocity.into_iter().collect()))
    }

    /// The new weight and its two new moments, in the update of this `number`, counting from 1.
    /// It takes two kernels, since one would have seven operands.
    pub fn adamw(
        &self,
        betas: [f64; 2],
        epsilon: f64,
        moments: &[Tensor],
        number: u64,
    ) -> Result<(Tensor, Vec<Tensor>)> {
        let [_, of_moments, of_weight] = update_kernels();
        let (mean, square, new_weight) = (self.blank()?, self.blank()?, self.blank()?);
        self.job(
            of_moments,
            [
                ("gradient", Some(self.gradient)),
                ("mean", moments.first()),
                ("square", moments.last()),
            ],
            [("new_mean", Some(&mean)), ("new_square", Some(&square))],
        )
        .param("rates", betas.map(|beta| (1.0 - beta) as f32))
        .param("has_moments", !moments.is_empty())
        .visit()?;
        let corrections = betas.map(|beta| 1.0 - beta.powf(number as f64));
        self.job(
            of_weight,
            [("weight", Some(self.weight)), ("mean", Some(&mean)), ("square", Some(&square))],
            [("new_weight", Some(&new_weight))],
        )
        .param("kept", (1.0 - self.learning_rate * self.weight_decay) as f32)
        .param("step_size", (self.learning_rate / corrections[0]) as f32)
        .param("root_correction", corrections[1].sqrt().recip() as f32)
        .param("epsilon", epsilon as f32)
        .visit()?;
        Ok((new_weight, vec![mean, square]))
    }
}
