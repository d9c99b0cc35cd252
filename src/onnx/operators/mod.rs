//! The ONNX operators. Each is one row in the table of its family's file.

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

/// The names of the ONNX operators that a model may use, sorted.
pub fn operators() -> Vec<&'static str> {
    let mut names: Vec<_> = entries().map(|entry| entry.0).collect();
    names.sort_unstable();
    names
}
