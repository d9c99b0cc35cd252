//! The arithmetic of an optimiser's step. Nothing here is tracked.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::axis::{Along, Reduction};
use super::teams::{self, Teams};
use crate::error::zeroed;
use crate::gpu::{Call, Job, Kernel, Span, Storage};
use crate::{DType, Result, Tensor};

/// Large values are divided by 2 to this power before they are squared.
const SHIFT: usize = 84;
/// The squares that one invocation sums, where a team is no more. It bounds what is read back.
const SOLO_TERMS: usize = 512;

fn squares_kernel() -> Kernel {
    Kernel::new("optimize/squares").with("shift", SHIFT)
}

fn clip_kernel() -> Kernel {
    Kernel::new("optimize/clip").with("shift", SHIFT)
}

fn blend_kernel() -> Kernel {
    Kernel::new("optimize/blend")
}

fn update_kernels() -> [Kernel; 3] {
    [Kernel::new("optimize/sgd"), Kernel::new("optimize/moments"), Kernel::new("optimize/adamw")]
}

pub(super) fn kernels() -> Vec<Kernel> {
    let others = [clip_kernel(), blend_kernel()].into_iter().chain(update_kernels());
    others.chain(teams::variants([squares_kernel()])).collect()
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

/// All that decides whether a step is taken. It gathers on the device, and is read in one wait.
pub(crate) struct Checks<'a> {
    call: Call<'a>,
    /// Pairs of sums of squares, as `shaders/optimize/squares.wgsl` gives them.
    sums: Storage,
    /// The pairs of each tensor.
    places: Vec<Range<usize>>,
    /// The lowest slot of an update that overflowed, once its launches have run.
    overflowed: Arc<AtomicUsize>,
}

/// What [`Checks`] found.
pub(crate) struct Findings {
    /// The Euclidean norm of each tensor. It is infinity if a value is not finite, or if no `f32`
    /// holds it.
    pub norms: Vec<f64>,
    /// The lowest slot of an update that has a result that is not finite.
    pub overflowed: Option<usize>,
}

impl<'a> Checks<'a> {
    /// Starts on the norms of `tensors`, with one launch for each.
    pub fn new(call: Call<'a>, tensors: &[&Tensor]) -> Result<Self> {
        let teams_of = |tensor: &Tensor| {
            let teams = Teams::new(call, Along { outer: 1, len: tensor.len(), inner: 1 });
            if call.is_coalesced() { teams } else { teams.taking(SOLO_TERMS) }
        };
        let mut pairs = 0;
        let place = |tensor: &&Tensor| {
            let start = pairs;
            pairs += teams_of(tensor).runs();
            start..pairs
        };
        let places: Vec<_> = tensors.iter().map(place).collect();
        let sums = call.scratch(2 * pairs)?;
        for (tensor, &Range { start, .. }) in tensors.iter().zip(&places) {
            let teams = teams_of(tensor);
            (teams.job(squares_kernel()))
                .param("offset", start)
                .read("input", tensor.storage(), [1, tensor.len(), 1], teams.positions())
                .write("sums", &sums, [pairs], |[_, runs, _]| {
                    [Span::new(start + runs.start, start + runs.end)]
                })
                .run(teams.cost(1, 1))?;
        }
        Ok(Self { call, sums, places, overflowed: Arc::new(usize::MAX.into()) })
    }

    /// One value: what brings the joint norm of the first `count` tensors down to `clip_norm`.
    pub fn clip_factor(&self, count: usize, clip_norm: f64) -> Result<Storage> {
        let (call, len) = (self.call, self.places[..count].last().map_or(0, |place| place.end));
        let total = Along { outer: 1, len, inner: 2 }.reduce(call, Reduction::Sum, &self.sums)?;
        let factor = call.scratch(1)?;
        call.each(clip_kernel(), 1, &[("sums", Some(&total))], &[("factor", Some(&factor))])
            .param("clip_norm", clip_norm.min(f32::MAX.into()) as f32)
            .visit()?;
        Ok(factor)
    }

    /// Waits for the norms and for every update, and gives any fault that they carry.
    pub fn wait(self) -> Result<Findings> {
        let mut sums = zeroed::<f32>(self.call.op, self.sums.words())?;
        self.call.start_download(&self.sums)?.wait(bytemuck::cast_slice_mut(&mut sums))?;
        let scale = 4f64.powi(SHIFT as i32);
        let norm = |place: Range<usize>| {
            let pairs = sums[2 * place.start..2 * place.end].chunks(2);
            let squares = pairs.map(|pair| f64::from(pair[0]) + f64::from(pair[1]) * scale);
            Some(squares.sum::<f64>().sqrt()).filter(|&norm| norm <= f32::MAX.into())
        };
        let norms = self.places.into_iter().map(|place| norm(place).unwrap_or(f64::INFINITY));
        let slot = self.overflowed.load(Ordering::Acquire);
        Ok(Findings { norms: norms.collect(), overflowed: (slot != usize::MAX).then_some(slot) })
    }
}

/// The update of one weight, into new tensors.
pub(crate) struct Update<'a> {
    pub checks: &'a Checks<'a>,
    /// Its number in the [`Findings`].
    pub slot: usize,
    pub weight: &'a Tensor,
    pub gradient: &'a Tensor,
    /// The [`Checks::clip_factor`], if gradients are clipped.
    pub clip: Option<&'a Storage>,
    pub learning_rate: f64,
    pub weight_decay: f64,
}

impl Update<'_> {
    fn blank(&self) -> Result<Tensor> {
        self.checks.call.output(self.weight.shape(), DType::F32)
    }

    fn job<'a, const IN: usize, const OUT: usize>(
        &'a self,
        kernel: Kernel,
        inputs: [(&'static str, Option<&'a Tensor>); IN],
        outputs: [(&'static str, Option<&'a Tensor>); OUT],
    ) -> Job<'a, 1> {
        let stored = |(name, tensor): (_, Option<&'a Tensor>)| (name, tensor.map(Tensor::storage));
        let (overflowed, slot) = (Arc::clone(&self.checks.overflowed), self.slot);
        let (inputs, outputs) = (inputs.map(stored), outputs.map(stored));
        (self.checks.call.each(kernel, self.weight.len(), &inputs, &outputs))
            .read("clip", self.clip, [1], |_| [Span::all(1)])
            .param("has_clip", self.clip.is_some())
            .on_report(move |_| {
                overflowed.fetch_min(slot, Ordering::Release);
                Ok(())
            })
    }

    /// Makes the checks wait for `new_weight`, and carry its faults.
    fn watch(&self, new_weight: &Tensor) {
        self.checks.sums.inherit(new_weight.storage());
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
        self.watch(&new_weight);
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
        self.watch(&new_weight);
        Ok((new_weight, vec![mean, square]))
    }
}
