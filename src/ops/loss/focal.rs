//! The terms of focal losses, and their slopes.

use crate::gpu::{Axis, Call, Cost, Kernel, Span};
use crate::ops::elementwise::{Function, Input};
use crate::{DType, Result, Tensor};

/// What the kernel computes of each term.
#[derive(Clone, Copy)]
pub(super) enum Quantity {
    Loss,
    LogitSlope,
    TargetSlope,
    /// The loss, from a class's cross-entropy in place of a logit and a target.
    SoftmaxLoss,
    SoftmaxSlope,
}

impl Quantity {
    fn kernel(self) -> Kernel {
        let name = match self {
            Self::Loss => "loss",
            Self::LogitSlope => "logit_slope",
            Self::TargetSlope => "target_slope",
            Self::SoftmaxLoss => "softmax_loss",
            Self::SoftmaxSlope => "softmax_slope",
        };
        Kernel::new("loss/focal").with("function", name)
    }
}

pub(super) fn kernels() -> [Kernel; 5] {
    use Quantity::{LogitSlope, Loss, SoftmaxLoss, SoftmaxSlope, TargetSlope};
    [Loss, LogitSlope, TargetSlope, SoftmaxLoss, SoftmaxSlope].map(Quantity::kernel)
}

/// The checked options of a focal loss.
#[derive(Clone, Copy)]
pub(super) struct Focal {
    gamma: f32,
    /// The weights of a target of 0, and of 1.
    alphas: [f32; 2],
}

impl Focal {
    pub fn new(call: Call<'_>, gamma: f64, alpha: Option<f64>) -> Result<Self> {
        if !(0.0..=1e6).contains(&gamma) {
            return Err(call.bad_argument(format!(
                "gamma is {gamma:?}, but must be from 0 to 1e6; 2 is usual"
            )));
        }
        let alphas = match alpha {
            None => [1.0; 2],
            Some(alpha) if (0.0..=1.0).contains(&alpha) => [1.0 - alpha, alpha],
            Some(alpha) => {
                return Err(call.bad_argument(format!(
                    "alpha is {alpha:?}, but must be from 0 to 1; use `no_alpha` to weigh both \
                     kinds of target alike"
                )));
            }
        };
        Ok(Self { gamma: gamma as f32, alphas: alphas.map(|alpha| alpha as f32) })
    }

    /// The untracked `quantity` of each term, times `scales`, which broadcast to `input`.
    pub fn terms(
        self,
        call: Call<'_>,
        quantity: Quantity,
        input: &Tensor,
        targets: Option<&Tensor>,
        scales: Input,
    ) -> Result<Tensor> {
        let (len, output) = (input.len(), call.output(input.shape(), DType::F32)?);
        let (scale, scales) = match scales {
            Input::Bits(bits) => (bits, None),
            Input::Tensor(scales) if [1, len].contains(&scales.len()) => (0, Some(scales)),
            few => (0, Some(Function::Copy.over(call, input.shape(), DType::F32, vec![few])?)),
        };
        let scales = scales.as_ref().map(Tensor::storage);
        let per_term = scales.is_some_and(|scales| scales.words() == len);
        let own_scales = move |tile| if per_term { tile } else { [Span::all(1)] };
        let mut job = (call.job(quantity.kernel(), [Axis::parallel("elements", len)]))
            .param("gamma", self.gamma)
            .param("alphas", self.alphas)
            .param("per_term", per_term)
            .param("has_scales", scales.is_some())
            .param("scale", scale)
            .read("input", input.storage(), [len], |tile| tile)
            .read("targets", targets.map(Tensor::storage), [len], |tile| tile)
            .read("scales", scales, own_scales([Span::all(len)]), own_scales)
            .write("output", output.storage(), [len], |tile| tile);
        if let Some(reporter) = Function::Logistic.reporter(call.op) {
            job = job.on_report(reporter);
        }
        // A workgroup takes 256 terms, however few of them its last invocations get.
        job.run(|[terms]| Cost::flat(terms.len().div_ceil(256) as u64 * 64, 64, 32, 0))?;
        Ok(output)
    }

    /// `(1 - p)^gamma * entropy` for each `entropy`, which is `-log(p)`.
    pub fn modulate(self, call: Call<'_>, entropies: &Tensor) -> Result<Tensor> {
        let output = self.terms(call, Quantity::SoftmaxLoss, entropies, None, 1.0.into())?;
        let (op, saved) = (call.op, entropies.detached());
        Ok(output.with_rule([Some(entropies)], move |gradient, _| {
            let call = Call::new(op, gradient.gpu());
            Ok([Some(self.terms(call, Quantity::SoftmaxSlope, &saved, None, gradient.into())?)])
        }))
    }
}
