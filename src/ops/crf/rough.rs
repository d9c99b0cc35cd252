//! The forms that a rough mask can take, and the logits that each stands for.

use super::Slab;
use super::field::Field;
use super::value_check::{Allowed, FINITE, ValueCheck, position};
use crate::gpu::{Axis, Call, Kernel, Span};
use crate::{DType, Error, Result, Tensor};

pub(super) fn kernel() -> Kernel {
    Kernel::new("crf/from_labels")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    Logits,
    Probabilities,
    Labels { count: usize },
}

/// What [`refine_mask`](super::refine_mask) starts from.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct RoughMask<'a> {
    tensor: &'a Tensor,
    form: Form,
    unknown: Option<i32>,
    confidence: Option<f64>,
}

impl<'a> RoughMask<'a> {
    fn new(tensor: &'a Tensor, form: Form) -> Self {
        Self { tensor, form, unknown: None, confidence: None }
    }

    /// A network's scores before the softmax: `[N, L, H, W]`.
    pub fn logits(logits: &'a Tensor) -> Self {
        Self::new(logits, Form::Logits)
    }

    /// Probabilities: `[N, L, H, W]`, with a plane for the background too. A pixel's need not sum
    /// to 1, and any below 10⁻⁵ counts as that.
    pub fn probabilities(probabilities: &'a Tensor) -> Self {
        Self::new(probabilities, Form::Probabilities)
    }

    /// A label for each pixel: `i32` of `[N, H, W]`, in `0..count`.
    pub fn labels(labels: &'a Tensor, count: usize) -> Self {
        Self::new(labels, Form::Labels { count })
    }

    /// For [`labels`](Self::labels): the value, such as 255, of pixels whose label is not known.
    /// They start with all labels equally likely. By default there is none.
    pub fn unknown(self, label: i32) -> Self {
        Self { unknown: Some(label), ..self }
    }

    /// For [`labels`](Self::labels): the chance that a pixel's label is right, above `1 / count`
    /// and below 1. The higher it is, the less the mask changes. The default is 0.7.
    pub fn confidence(self, confidence: impl Into<f64>) -> Self {
        Self { confidence: Some(confidence.into()), ..self }
    }

    pub(super) fn name(self) -> &'static str {
        match self.form {
            Form::Logits => "logits",
            Form::Probabilities => "probabilities",
            Form::Labels { .. } => "labels",
        }
    }

    /// Checks all but the values, and gives the shape of the logits.
    pub(super) fn shape(self, call: Call<'_>) -> Result<[usize; 4]> {
        let name = self.name();
        self.tensor.warn_if_tracked(call.op, name);
        let Form::Labels { count } = self.form else {
            if self.unknown.is_some() || self.confidence.is_some() {
                return Err(call.bad_argument(format!(
                    "unknown and confidence are for a map of labels; leave them out with {name}"
                )));
            }
            return call.dims(name, self.tensor, ["N", "L", "H", "W"]);
        };
        call.expect(name, self.tensor, DType::I32)?;
        let [batch, height, width] = call.sizes(name, self.tensor.shape(), ["N", "H", "W"])?;
        let (confidence, choices) = (self.confidence_or_default(), count.max(2));
        if !(confidence > 1.0 / choices as f64 && confidence < 1.0) {
            return Err(call.bad_argument(format!(
                "confidence is {confidence:?}, but must be above 1/{choices} and below 1"
            )));
        }
        Ok([batch, count, height, width])
    }

    fn confidence_or_default(self) -> f64 {
        self.confidence.unwrap_or(0.7)
    }

    /// Has the values checked. Labels are checked later, as they are read.
    pub(super) fn submit_to(self, checks: &ValueCheck<'_>) -> Result<()> {
        let allowed = match self.form {
            Form::Logits => FINITE,
            Form::Probabilities => {
                Allowed { range: [0.0, f32::MAX], rule: "finite and at least 0" }
            }
            Form::Labels { .. } => {
                checks.depend_on(self.tensor);
                return Ok(());
            }
        };
        checks.check(self.name(), self.tensor, allowed)
    }

    pub(super) fn unary(self, call: Call<'_>, slab: Slab) -> Result<Field> {
        let Form::Labels { count } = self.form else {
            return Field::pack(call, self.tensor, slab, self.form == Form::Probabilities);
        };
        // The other labels share what is left of the probability.
        let confidence = self.confidence_or_default();
        let margin = (confidence / (1.0 - confidence) * (count.max(2) - 1) as f64).ln();
        let (field, op, shape) = (Field::new(call, slab, count)?, call.op, self.tensor.shape());
        let (pixels, whole) = (slab.span(), shape.to_vec());
        call.job(kernel(), [Axis::parallel("pixels", pixels)])
            .param("labels", count)
            .param("has_unknown", self.unknown.is_some())
            .param("unknown", i64::from(self.unknown.unwrap_or(0)))
            .param("margin", margin as f32)
            .read("map", self.tensor.storage(), [self.tensor.len()], |tile| tile)
            .write("field", &field.storage, [pixels, Span::all(field.quads())], field.rows())
            .on_report(move |status| {
                let message = format!(
                    "the value of labels at {:?} is not in 0..{count}; raise the count, or name \
                     that value with `unknown`",
                    position(!status[0] as usize, &whole)
                );
                Err(Error::InvalidData { op, message })
            })
            .run(field.cost_of_rows(1))?;
        Ok(field)
    }
}
