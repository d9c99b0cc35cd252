//! The ONNX operators. Each is one row in the table at the top of its family's file.
//!
//! To add one:
//!
//! 1. Add a row with its name, its number of inputs, and a function that reads the node's attributes
//!    at load and returns what to run. `Softsign`, in `unary.rs`, is a small example. Constant
//!    folding, freeing and the check for unread attributes need nothing more.
//! 2. If it is an elementwise function of floats, let it join chains with [`Operator::with_link`].
//!    If it takes integers past 32 bits, name it in [`Wide::common`]. If a later opset made one of
//!    its attributes an input, add a row to `file/upgrade.rs`.
//! 3. Run `scripts/onnx/node_tests.py NAME`, and add the name to the list in `docs/onnx.md`.

mod activations;
mod arithmetic;
mod attention;
mod cast;
mod control;
mod conv;
mod counting;
mod dropout;
mod einsum;
mod gather;
mod generate;
mod integer_sums;
mod layout;
mod matrix;
mod nms;
mod normalize;
mod pool;
mod quantize;
mod rearrange;
mod recurrent;
mod reduce;
mod regions;
mod resize;
mod sampling;
mod scatter;
mod select;
mod shape;
mod shape_rule;
mod unary;
mod window;

use std::ops::RangeInclusive;
use std::sync::Arc;

pub(super) use arithmetic::{ADD, MUL};
pub(super) use conv::Convolution;
pub(super) use layout::joined_shape;
pub(super) use matrix::Gemm;
pub(super) use nms::corners_kernel;
pub(super) use reduce::Reduced;
pub(super) use shape::{shape_value, whole_shape};
pub(super) use shape_rule::ShapeRule;
pub(super) use unary::{activation, gelu};

use super::file::NodeDef;
use super::fuse::Fill;
use super::inputs::Inputs;
use super::node::Node;
use super::view::{Move, View};
use super::wide::Wide;
use super::{ElementType, Value};
use crate::Result;
use crate::ops::Activation;
use crate::ops::elementwise::chain::Link;

/// What every family's file needs.
mod prelude {
    pub(super) use super::{ANY, Entry, Operator, Role, ShapeRule};
    pub(super) use crate::gpu::Call;
    pub(super) use crate::onnx::errors::invalid;
    pub(super) use crate::onnx::inputs::Inputs;
    pub(super) use crate::onnx::node::Node;
    pub(super) use crate::onnx::{ElementType, Value};
    pub(super) use crate::ops::elementwise::chain::Link;
    pub(super) use crate::{Result, Tensor, ops};
}

const FAMILIES: &[&[Entry]] = &[
    activations::OPERATORS,
    arithmetic::OPERATORS,
    attention::OPERATORS,
    cast::OPERATORS,
    control::OPERATORS,
    conv::OPERATORS,
    counting::OPERATORS,
    dropout::OPERATORS,
    einsum::OPERATORS,
    gather::OPERATORS,
    generate::OPERATORS,
    integer_sums::OPERATORS,
    layout::OPERATORS,
    matrix::OPERATORS,
    normalize::OPERATORS,
    pool::OPERATORS,
    quantize::OPERATORS,
    rearrange::OPERATORS,
    recurrent::OPERATORS,
    reduce::OPERATORS,
    regions::OPERATORS,
    resize::OPERATORS,
    sampling::OPERATORS,
    scatter::OPERATORS,
    select::OPERATORS,
    shape::OPERATORS,
    unary::OPERATORS,
];

/// An operator's name, how many inputs it takes, and what builds it from a node at load.
pub(super) type Entry = (&'static str, RangeInclusive<usize>, fn(&mut Node) -> Result<Operator>);

/// No limit on a number of inputs or outputs.
pub(super) const ANY: usize = usize::MAX;

type Function = dyn Fn(&Inputs<'_>) -> Result<Vec<Value>> + Send + Sync;

/// A node with its attributes read.
#[derive(Clone)]
pub(super) struct Operator {
    function: Arc<Function>,
    pub most_outputs: usize,
    pub role: Role,
    pub shape: Option<ShapeRule>,
    /// What it does to floats on the device, if that is one function of single elements.
    pub link: Option<Link>,
    pub wide: Wide,
}

/// What the compiler must know of an operator to fold it or fuse it.
#[derive(Clone)]
pub(super) enum Role {
    Other,
    /// It runs subgraphs.
    Control,
    /// Its output is its input.
    Identity,
    /// It reads nothing of its input but the shape.
    Shape(shape::Part),
    /// It only rearranges the elements of its first input.
    View(View),
    Cast(ElementType),
    /// A `MatMul` or a `Gemm`.
    Product(Gemm),
    /// It runs over `axis` alone if that is the last.
    Softmax {
        axis: i64,
    },
    Reduce(Reduced),
    /// An `InstanceNormalization`.
    InstanceNorm {
        epsilon: f32,
    },
    Conv(Convolution),
    Concat {
        axis: i64,
    },
    Fill(Fill),
    /// A `Resize` that takes the nearest elements.
    Nearest(Arc<resize::Resize>),
    /// `x * scale + shift`, with one of each for each channel.
    Affine {
        scale: Value,
        shift: Value,
    },
    Activation(Activation),
    Gelu {
        by_tanh: bool,
    },
    /// `x` times this function of `x` is the activation.
    Gate(Activation),
}

impl Operator {
    pub fn single(function: impl Fn(&Inputs<'_>) -> Result<Value> + Send + Sync + 'static) -> Self {
        Self::multiple(1, move |inputs| Ok(vec![function(inputs)?]))
    }

    /// `function` gives at least the outputs that its node names.
    pub fn multiple(
        most_outputs: usize,
        function: impl Fn(&Inputs<'_>) -> Result<Vec<Value>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            function: Arc::new(function),
            most_outputs,
            role: Role::Other,
            shape: None,
            link: None,
            wide: Wide::Never,
        }
    }

    /// One whose outputs are made of its first input by the moves that `view` gives.
    pub fn view(
        outputs: usize,
        view: impl Fn(&Inputs<'_>, &[usize]) -> Result<Vec<Move>> + Send + Sync + 'static,
    ) -> Self {
        let view: View = Arc::new(view);
        let (role, of_shapes) = (Role::View(view.clone()), view.clone());
        let rule = ShapeRule::new(1, move |inputs, shapes| {
            Ok(of_shapes(inputs, shapes[0])?.iter().map(|each| each.shape(shapes[0])).collect())
        });
        let operator = Self::multiple(outputs, move |inputs| {
            let data = inputs.value(0)?;
            let moves = view(inputs, data.shape())?.into_iter();
            moves.map(|each| each.apply(inputs.call, data)).collect()
        });
        Self { wide: Wide::OnHost { data: 1 }, ..operator.with_role(role).with_shape(rule) }
    }

    pub fn with_shape(self, rule: ShapeRule) -> Self {
        Self { shape: Some(rule), ..self }
    }

    pub fn with_link(self, link: Link) -> Self {
        Self { link: Some(link), ..self }
    }

    pub fn with_role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    pub fn run(&self, inputs: &Inputs<'_>) -> Result<Vec<Value>> {
        (self.function)(inputs)
    }
}

fn entries() -> impl Iterator<Item = &'static Entry> {
    FAMILIES.iter().copied().flatten()
}

pub(super) fn find(node: &NodeDef) -> Option<Entry> {
    entries().find(|entry| entry.0 == node.op).cloned()
}

/// The names of the ONNX operators that a model may use, sorted. Each runs in every form from
/// opset 7 on.
///
/// Most are one call of [`ops`](crate::ops), where they have gradients too. Only models have 1-D
/// and 3-D convolution and pooling, `Resize`'s other coordinate and rounding modes, the recurrent
/// layers, quantisation, `Einsum`, `LRN`, and rarer functions such as `Tan`, `Asinh` and `Selu`.
///
/// # Behaviour at the edges
///
/// These are the choices made where the standard is silent, or where it and onnxruntime differ.
///
/// | Operator | Behaviour |
/// |---|---|
/// | `Attention` | A query that sees no key gives zeros. It runs as [`ops::attention`](crate::ops::attention()), unless it has `softcap` or the scores as an output. Then all scores are held at once |
/// | `AveragePool` | With `ceil_mode` and `count_include_pad`, cells past the padding do not count, as in onnxruntime and PyTorch. In a dilated pool they do, as the standard's tests require |
/// | `AveragePool`, `MaxPool` | A window that covers only padding is an error, unless `count_include_pad` makes its mean 0. A NaN is the maximum of its window. Each axis beyond two takes one more pass |
/// | `BatchNormalization` | A variance plus epsilon that is not above 0 is an error, unless the node is folded into a convolution |
/// | `Conv`, `ConvTranspose` | 1-D and 3-D ones use the 2-D kernels. A 3-D one first copies its input once for each tap in depth |
/// | `DeformConv` | Only in 2-D |
/// | `DeformConv`, `GridSample` | Any position is safe. One that is not finite gives 0 |
/// | `Dropout` | It passes its input on. In training mode it needs a `seed`, and draws the reference implementation's mask, the same in each run |
/// | `DynamicQuantizeLinear` | A tensor of zeros gets the scale 1, as in onnxruntime |
/// | `Einsum` | Inputs are multiplied from left to right, with no search for a better order |
/// | `GridSample` | In 2-D or 3-D. A 5-D input of depth D is first sampled in every plane, which takes D times as long |
/// | `GRU`, `LSTM`, `RNN` | One product serves all the inputs, and each step then takes a few launches. Steps count toward [the limit on rounds](crate::onnx#limits). A sequence length outside 0 to the number of steps is an error. A length of 0 ends in zeros, as in onnxruntime |
/// | `Loop` | The body's condition ends the loop even if the node has no condition input, as in onnxruntime |
/// | `MaxRoiPool`, `RoiAlign` | A box that is not finite, or names no image, is an error. Bins lie where `f64` arithmetic would put them |
/// | `NonMaxSuppression` | A score must be above `score_threshold`, and a NaN never is |
/// | `Pow` | A result that `f32` holds is exact. Integers to float powers are computed on the host: exactly if the result is whole, and otherwise in `f64`, rounded toward zero. Past 2²⁰ elements they are computed on the device in `f32`, where a nearly whole power may round up |
/// | `ReduceMean` | The mean of no floats is NaN, where onnxruntime gives 0 |
/// | `Resize` | Sizes and positions are rounded in `f32`, as in onnxruntime. An axis whose size stays is still resampled if its scale or `roi` says so, which onnxruntime may skip. Interpolated int8 and uint8 values are rounded to the nearest, where onnxruntime truncates. Wider integers take only `nearest` |
/// | `Resize` before opset 11, `Upsample` | Coordinates are `asymmetric`, as in onnxruntime |
/// | `RoiAlign` | In the mode `max`, a bin is the largest weighted cell of its samples, and not its largest sample, as in onnxruntime |
/// | `Scatter`, `ScatterElements`, `ScatterND` | Updates to one element are applied in order, so with no reduction the last wins |
/// | `Slice` | With a negative step, an end of 2³¹ − 1 or 2⁶³ − 1 runs to the first element, as in onnxruntime |
/// | `TopK` | The result is always sorted, and a NaN is larger than any number |
pub fn operators() -> Vec<&'static str> {
    let mut names: Vec<_> = entries().map(|entry| entry.0).collect();
    names.sort_unstable();
    names
}
