//! The losses of upright boxes that are built on their IoU.

use super::{Reduction, check_weights, weighted_options};
use crate::gpu::{Axis, Call, Cost, Kernel};
use crate::{DType, Result, Tensor};

/// The options of [`box_iou_loss`] and its generalized, distance and complete forms.
///
/// They take `boxes` and `targets` of one shape `[.., 4]`, as x1, y1, x2, y2, and have one term for
/// each pair, as torchvision defines it. Both get gradients.
///
/// Any finite boxes give a finite loss and gradient. An inverted side counts as one of no length, at
/// its first coordinate. A pair with a value that is not finite gives NaN.
///
/// To train a head that predicts deltas, take the loss of
/// [`decode_boxes`](crate::detection::decode_boxes).
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct BoxIouLoss<'a> {
    weights: Option<&'a Tensor>,
    reduction: Reduction,
    epsilon: f64,
}

impl Default for BoxIouLoss<'_> {
    fn default() -> Self {
        Self { weights: None, reduction: Reduction::default(), epsilon: 1e-7 }
    }
}

impl<'a> BoxIouLoss<'a> {
    weighted_options!();

    /// What is added to each divisor. The default is 1e-7.
    pub fn epsilon(self, epsilon: impl Into<f64>) -> Self {
        Self { epsilon: epsilon.into(), ..self }
    }

    fn loss(
        self,
        op: &'static str,
        form: Form,
        boxes: &Tensor,
        targets: &Tensor,
    ) -> Result<Tensor> {
        let (call, shape, epsilon) = (Call::new(op, boxes.gpu()), boxes.shape(), self.epsilon);
        call.expect("boxes", boxes, DType::F32)?;
        let [pairs @ .., 4] = shape else {
            return Err(call.bad_shape(format!(
                "boxes has shape {shape:?}, but must be [.., 4], as x1, y1, x2, y2"
            )));
        };
        call.expect_shape("targets", targets, shape, "boxes")?;
        check_weights(call, self.weights, "the pairs", pairs)?;
        if !(0.0..=1.0).contains(&epsilon) {
            return Err(call.bad_argument(format!(
                "epsilon is {epsilon:?}, but must be from 0 to 1; 1e-7 is usual"
            )));
        }
        let loss = PairLoss { form, epsilon: epsilon as f32 };
        let (own, other) = (boxes.detached(), targets.detached());
        let terms = loss.launch(call, [&own, &other], None)?;
        let terms = terms.with_rule([Some(boxes), Some(targets)], move |gradient, wanted| {
            let of = |pair| loss.launch(Call::new(op, gradient.gpu()), pair, Some(gradient));
            Ok([
                wanted[0].then(|| of([&own, &other])).transpose()?,
                wanted[1].then(|| of([&other, &own])).transpose()?,
            ])
        });
        self.reduction.of_terms(call, &terms, self.weights)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    Generalized,
    Distance,
    Complete,
}

fn iou_kernel(backward: bool) -> Kernel {
    Kernel::new("loss/iou").with("backward", backward)
}

pub(super) fn kernels() -> [Kernel; 2] {
    [false, true].map(iou_kernel)
}

#[derive(Clone, Copy)]
struct PairLoss {
    form: Form,
    epsilon: f32,
}

impl PairLoss {
    /// The terms, or from their `gradient` that of `boxes`.
    fn launch(
        self,
        call: Call<'_>,
        [boxes, others]: [&Tensor; 2],
        gradient: Option<&Tensor>,
    ) -> Result<Tensor> {
        let (shape, rows) = (boxes.shape(), boxes.len() / 4);
        let shape = if gradient.is_some() { shape } else { &shape[..shape.len() - 1] };
        let output = call.output(shape, DType::F32)?;
        let mut job = (call.job(iou_kernel(gradient.is_some()), [Axis::parallel("rows", rows)]))
            .param("epsilon", self.epsilon)
            .param("has_hull", self.form == Form::Generalized)
            .param("has_distance", matches!(self.form, Form::Distance | Form::Complete))
            .param("has_aspect", self.form == Form::Complete)
            .read("boxes", boxes.storage(), [rows], |tile| tile)
            .read("others", others.storage(), [rows], |tile| tile)
            .write("output", output.storage(), [rows], |tile| tile);
        if let Some(gradient) = gradient {
            job = job.read("gradient", gradient.storage(), [rows], |tile| tile);
        }
        job.run(|[rows]| Cost::flat(rows.len() as u64, 64, 30, 0))?;
        Ok(output)
    }
}

/// `1 - IoU` of each box and its target. Boxes that do not overlap get no gradient from it. See
/// [`BoxIouLoss`].
///
/// ```
/// use inbounds::ops::{self, BoxIouLoss};
/// use inbounds::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// let half = Tensor::from_slice(&gpu, [1, 4], &[0.0f32, 0.0, 10.0, 5.0])?;
/// let whole = Tensor::from_slice(&gpu, [1, 4], &[0.0f32, 0.0, 10.0, 10.0])?;
/// let loss = ops::box_iou_loss(&half, &whole, BoxIouLoss::new())?;
/// assert!((loss.to_scalar::<f32>()? - 0.5).abs() < 1e-6);
/// # Ok::<(), inbounds::Error>(())
/// ```
pub fn box_iou_loss(boxes: &Tensor, targets: &Tensor, options: BoxIouLoss<'_>) -> Result<Tensor> {
    options.loss("box_iou_loss", Form::Plain, boxes, targets)
}

/// The GIoU loss: [`box_iou_loss`], plus the fraction of the pair's bounding box that neither covers.
///
/// ```
/// use inbounds::ops::{self, BoxIouLoss};
/// use inbounds::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// let left = Tensor::from_slice(&gpu, [1, 4], &[0.0f32, 0.0, 1.0, 1.0])?;
/// let right = Tensor::from_slice(&gpu, [1, 4], &[3.0f32, 0.0, 4.0, 1.0])?;
/// let loss = ops::generalized_box_iou_loss(&left, &right, BoxIouLoss::new())?;
/// assert!((loss.to_scalar::<f32>()? - 1.5).abs() < 1e-6);
/// # Ok::<(), inbounds::Error>(())
/// ```
pub fn generalized_box_iou_loss(
    boxes: &Tensor,
    targets: &Tensor,
    options: BoxIouLoss<'_>,
) -> Result<Tensor> {
    options.loss("generalized_box_iou_loss", Form::Generalized, boxes, targets)
}

/// The DIoU loss: [`box_iou_loss`], plus the square of the centres' distance over the diagonal of
/// the pair's bounding box.
///
/// ```
/// use inbounds::ops::{self, BoxIouLoss};
/// use inbounds::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// let left = Tensor::from_slice(&gpu, [1, 4], &[0.0f32, 0.0, 2.0, 3.0])?;
/// let right = Tensor::from_slice(&gpu, [1, 4], &[2.0f32, 0.0, 4.0, 3.0])?;
/// let loss = ops::distance_box_iou_loss(&left, &right, BoxIouLoss::new())?;
/// assert!((loss.to_scalar::<f32>()? - (1.0 + 4.0 / 25.0)).abs() < 1e-6);
/// # Ok::<(), inbounds::Error>(())
/// ```
pub fn distance_box_iou_loss(
    boxes: &Tensor,
    targets: &Tensor,
    options: BoxIouLoss<'_>,
) -> Result<Tensor> {
    options.loss("distance_box_iou_loss", Form::Distance, boxes, targets)
}

/// The CIoU loss: [`distance_box_iou_loss`], plus `α v`, where `v` measures how the aspect ratios
/// differ and `α` is `v / (1 - IoU + v)`. As in torchvision, the gradient takes `α` as a constant.
///
/// ```
/// use inbounds::detection::{self, BoxCoder, BoxFormat};
/// use inbounds::ops::{self, BoxIouLoss};
/// use inbounds::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// let anchor = Tensor::from_slice(&gpu, [1, 4], &[0.0f32, 0.0, 10.0, 10.0])?;
/// let object = Tensor::from_slice(&gpu, [1, 4], &[30.0f32, 0.0, 50.0, 10.0])?;
/// let deltas = Tensor::zeros(&gpu, [1, 4])?.tracked();
/// let boxes = detection::decode_boxes(&deltas, &anchor, BoxCoder::new(BoxFormat::Upright))?;
/// let gradients = ops::complete_box_iou_loss(&boxes, &object, BoxIouLoss::new())?.backward()?;
/// // A step to the right lowers the loss.
/// assert!(gradients.get(&deltas).unwrap().to_vec::<f32>()?[0] < 0.0);
/// # Ok::<(), inbounds::Error>(())
/// ```
pub fn complete_box_iou_loss(
    boxes: &Tensor,
    targets: &Tensor,
    options: BoxIouLoss<'_>,
) -> Result<Tensor> {
    options.loss("complete_box_iou_loss", Form::Complete, boxes, targets)
}
