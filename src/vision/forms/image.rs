//! One picture's share of a run's outputs.

use super::Head;
use super::sample::Sampler;
use crate::gpu::Call;
use crate::onnx::Outputs;
use crate::vision::view::View;
use crate::vision::{Form, OP, PredictorOptions};
use crate::{DType, Error, Gpu, Result, Tensor, notice, ops};

/// The best candidates that go on to NMS, as in ultralytics.
const MOST_CANDIDATES: usize = 30_000;

pub(in crate::vision) struct Image<'a> {
    pub gpu: &'a Gpu,
    pub head: &'a Head,
    pub options: &'a PredictorOptions,
    pub outputs: &'a Outputs,
    /// Its place in the batch.
    pub index: usize,
    pub view: View,
    /// Whether maps and masks are interpolated between their cells.
    pub is_smooth: bool,
}

impl Image<'_> {
    pub(super) fn call(&self) -> Call<'_> {
        Call::new(OP, self.gpu)
    }

    pub(super) fn sampler(&self) -> Sampler<'_> {
        Sampler { call: self.call(), photo: self.view.photo }
    }

    /// Its part of an output, as `f32` with no batch axis.
    pub(super) fn tensor(&self, output: usize) -> Result<Tensor> {
        let found = self.outputs.iter().nth(output);
        let (_, value) = found.ok_or_else(|| self.call().internal("an output is missing"))?;
        let mut tensor = value.to_tensor(self.gpu)?;
        if self.head.batched.is_some() {
            if tensor.shape().first() != Some(&1) {
                tensor = ops::slice(&tensor, 0, self.index..=self.index)?;
            }
            tensor = tensor.reshape(&tensor.shape()[1..])?;
        }
        if tensor.dtype() == DType::F32 { Ok(tensor) } else { ops::cast(&tensor, DType::F32) }
    }

    /// The last `N` sizes of `tensor`, whose others must be 1, and it in that shape.
    pub(super) fn shaped<const N: usize>(&self, tensor: Tensor) -> Result<([usize; N], Tensor)> {
        let sizes = *tensor.shape().last_chunk().ok_or_else(|| self.changed())?;
        Ok((sizes, tensor.reshape(sizes)?))
    }

    pub(super) fn changed(&self) -> Error {
        let form = self.head.form;
        self.call().bad_shape(format!("for this photo, the outputs do not fit the form {form}"))
    }

    /// The outputs' values contradict their reading.
    pub(super) fn misread(&self, cause: &str, others: &[Form]) -> Error {
        let (form, choice) = (self.head.form, Form::choice(others));
        let message = format!("the outputs were taken for {form}, but {cause}; {choice}");
        Error::InvalidData { op: OP, message }
    }

    pub(super) fn min_score(&self) -> f32 {
        self.options.min_score.unwrap_or(if self.head.form.has_boxes() { 0.25 } else { 0.0 })
    }

    pub(super) fn max_objects(&self) -> usize {
        self.options.max_objects.unwrap_or(match self.head.form {
            Form::Classifier => 5,
            Form::ClassMap => usize::MAX,
            _ => 300,
        })
    }

    /// The places of the scores that pass, best first.
    pub(super) fn passing(&self, scores: &[f32]) -> Vec<usize> {
        if scores.iter().any(|score| score.is_nan()) {
            warn_of_nan();
        }
        let mut passing =
            Vec::from_iter((0..scores.len()).filter(|&at| scores[at] > self.min_score()));
        passing.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        passing.truncate(MOST_CANDIDATES.max(self.max_objects()));
        passing
    }

    /// Of the places that pass, the best whose `numbers` are all finite.
    pub(super) fn best<'n>(
        &self,
        scores: &[f32],
        numbers: impl Fn(usize) -> &'n [f32],
    ) -> Vec<usize> {
        let mut best = self.passing(scores);
        let passed = best.len();
        best.retain(|&at| numbers(at).iter().all(|number| number.is_finite()));
        if best.len() < passed {
            warn_of_nan();
        }
        best.truncate(self.max_objects());
        best
    }

    /// These `places` of `tensor` along `axis`.
    pub(super) fn pick(&self, tensor: &Tensor, axis: usize, places: &[usize]) -> Result<Tensor> {
        let places = Vec::from_iter(places.iter().map(|&place| place as i32));
        ops::gather(tensor, axis, &Tensor::from_slice(self.gpu, [places.len()], &places)?)
    }
}

/// The least and the greatest of a tensor that is not empty. A NaN makes both NaN.
pub(super) fn extremes(tensor: &Tensor) -> Result<[f32; 2]> {
    let all = tensor.reshape([tensor.len()])?;
    let both = ops::stack([ops::min(&all, [0])?, ops::max(&all, [0])?], 0)?.to_vec()?;
    Ok([both[0], both[1]])
}

/// Other values tell that an output means something else.
pub(super) fn is_score(value: f32) -> bool {
    (-0.001..=1.001).contains(&value) || value.is_nan()
}

/// The probabilities along the first axis of `scores`, which are logits unless their
/// [`extremes`] are from 0 to 1.
pub(super) fn probabilities(scores: &Tensor, ends: [f32; 2]) -> Result<Tensor> {
    match ends.iter().all(|end| (0.0..=1.001).contains(end)) {
        true => Ok(scores.clone()),
        false => ops::softmax(scores, 0),
    }
}

pub(super) fn warn_of_nan() {
    notice::warn(format_args!(
        "{OP}: the model gave NaN or infinite values, so objects may be missing"
    ));
}
