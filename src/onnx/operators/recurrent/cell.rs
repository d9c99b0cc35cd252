//! One step of one direction of a recurrent layer.

use super::formula::Formula;
use crate::gpu::Call;
use crate::onnx::errors::invalid;
use crate::onnx::node::Node;
use crate::ops::part::Part;
use crate::ops::{self, Binary, Epilogue, Strided, Unary};
use crate::{Result, Tensor};

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Simple,
    Gru { linear_before_reset: bool },
    Lstm { couples_gates: bool },
}

impl Kind {
    pub fn gates(self) -> usize {
        match self {
            Self::Simple => 1,
            Self::Gru { .. } => 3,
            Self::Lstm { .. } => 4,
        }
    }

    fn usual_activations(self) -> &'static [&'static str] {
        match self {
            Self::Simple => &["Tanh"],
            Self::Gru { .. } => &["Sigmoid", "Tanh"],
            Self::Lstm { .. } => &["Sigmoid", "Tanh", "Tanh"],
        }
    }
}

/// A function of a gate, with its alpha and beta.
#[derive(Clone, Copy)]
pub(super) struct Activation(fn(Formula, f32, f32) -> Formula, f32, f32);

impl Activation {
    /// Those of each direction. Each takes the next alpha and the next beta, if it has any.
    pub fn read(node: &mut Node, kind: Kind, directions: usize) -> Result<Vec<Vec<Self>>> {
        use Binary::{Add, LeakyRelu, Mul, Sub};
        let usual = kind.usual_activations();
        let names = node
            .texts("activations")?
            .unwrap_or_else(|| usual.repeat(directions).into_iter().map(String::from).collect());
        let [mut alphas, mut betas] =
            [node.floats("activation_alpha")?, node.floats("activation_beta")?]
                .map(|all| all.unwrap_or_default().into_iter());
        let mut alpha = |default| alphas.next().unwrap_or(default);
        let mut beta = |default| betas.next().unwrap_or(default);
        let one = |name: &String| {
            Some(match name.to_lowercase().as_str() {
                "relu" => Self(|x, _, _| x.map(Unary::Relu), 0.0, 0.0),
                "tanh" => Self(|x, _, _| x.map(Unary::Tanh), 0.0, 0.0),
                "sigmoid" => Self(|x, _, _| x.map(Unary::Sigmoid), 0.0, 0.0),
                "softsign" => Self(|x, _, _| x.map(Unary::Softsign), 0.0, 0.0),
                "softplus" => Self(|x, _, _| x.map(Unary::Softplus), 0.0, 0.0),
                "elu" => Self(|x, a, _| x.map(Unary::Elu { alpha: a.into() }), alpha(1.0), 0.0),
                "leakyrelu" => Self(|x, a, _| x.with_number(LeakyRelu, a), alpha(0.01), 0.0),
                "thresholdedrelu" => Self(
                    |x, a, _| {
                        x.clone().with_number(Sub, a).map(Unary::Sign).map(Unary::Relu).with(Mul, x)
                    },
                    alpha(1.0),
                    0.0,
                ),
                "affine" => {
                    Self(|x, a, b| x.with_number(Mul, a).with_number(Add, b), alpha(1.0), beta(0.0))
                }
                "scaledtanh" => Self(
                    |x, a, b| x.with_number(Mul, b).map(Unary::Tanh).with_number(Mul, a),
                    alpha(1.0),
                    beta(1.0),
                ),
                "hardsigmoid" => Self(
                    |x, slope, offset| x.map(Unary::HardSigmoid { slope, offset }),
                    alpha(0.2),
                    beta(0.5),
                ),
                _ => return None,
            })
        };
        // The standard's default for an RNN has two names, even for one direction.
        let fits = names.len() == usual.len() * directions || (usual.len(), names.len()) == (1, 2);
        let all = names.iter().map(one).collect::<Option<Vec<_>>>().filter(|_| fits);
        let all = all.ok_or_else(|| {
            invalid(format!(
                "activations are {names:?}, but must be {} known ones for each direction",
                usual.len()
            ))
        })?;
        Ok(all.chunks(usual.len()).map(<[Self]>::to_vec).collect())
    }
}

pub(super) struct Cell<'a> {
    pub call: Call<'a>,
    pub kind: Kind,
    pub activations: &'a [Activation],
    pub clip: Option<f32>,
    /// `[batch, hidden]`.
    pub shape: [usize; 2],
    /// `[hidden, gates × hidden]`, and its bias if that is not in the inputs' sums.
    pub weight: Strided,
    pub bias: Option<Strided>,
    /// `[1, 3 × hidden]`.
    pub peepholes: Option<Tensor>,
}

impl Cell<'_> {
    /// The next states from the `old` ones. `given` is the inputs' share of the gates, as rows
    /// `first..` of a tensor.
    pub fn step(&self, given: &Tensor, first: usize, old: &[Tensor]) -> Result<Vec<Tensor>> {
        use Binary::{Add, Mul, Sub};
        let (call, [batch, hidden]) = (self.call, self.shape);
        let evaluate = |formula: Formula| formula.evaluate(call, &self.shape);
        let gate = |sums: &Tensor, rows: std::ops::Range<usize>, gate: usize| {
            let part = Part::from(sums)
                .narrowed(0, rows)
                .and_then(|own| own.narrowed(1, gate * hidden..(gate + 1) * hidden));
            part.map(Formula::Part).ok_or_else(|| call.internal("a gate lies outside its sums"))
        };
        // `state` times the weights of some gates, with their inputs' share or else with the bias.
        let sums = |state: &Tensor, gates: std::ops::Range<usize>, adds_given: bool| {
            let own =
                |whole: &Strided| whole.slice(call, 1, gates.start * hidden..gates.end * hidden);
            let addend = match adds_given {
                true => Some(Strided::from(given).slice(call, 0, first..first + batch)?),
                false => self.bias.clone(),
            };
            let addend = addend.as_ref().map(own).transpose()?;
            let epilogue = Epilogue { residual: addend.as_ref(), ..Epilogue::default() };
            ops::product(call, &state.into(), &own(&self.weight)?, epilogue)
        };
        let apply = |index: usize, x: Formula| {
            let Activation(function, alpha, beta) = self.activations[index];
            function(x, alpha, beta)
        };
        let activate = |index: usize, x: Formula| match self.clip.map(f64::from) {
            Some(max) => apply(index, x.map(Unary::Clamp { min: -max, max })),
            None => apply(index, x),
        };
        let state = Formula::from(&old[0]);

        Ok(match self.kind {
            Kind::Simple => vec![evaluate(activate(0, (&sums(&old[0], 0..1, true)?).into()))?],
            Kind::Gru { linear_before_reset } => {
                let both = sums(&old[0], 0..2, true)?;
                let (update, reset) = (
                    activate(0, gate(&both, 0..batch, 0)?),
                    activate(0, gate(&both, 0..batch, 1)?),
                );
                let candidate = match linear_before_reset {
                    true => (reset.with(Mul, (&sums(&old[0], 2..3, false)?).into()))
                        .with(Add, gate(given, first..first + batch, 2)?),
                    false => {
                        (&sums(&evaluate(reset.with(Mul, state.clone()))?, 2..3, true)?).into()
                    }
                };
                let candidate = Formula::from(&evaluate(activate(1, candidate))?);
                vec![evaluate(
                    state.with(Sub, candidate.clone()).with(Mul, update).with(Add, candidate),
                )?]
            }
            Kind::Lstm { couples_gates } => {
                let all = sums(&old[0], 0..4, true)?;
                // The input, output and forget gates, in that order, may peep at the cell.
                let peeping = |index: usize, cell: &Tensor| -> Result<Formula> {
                    let mut sum = gate(&all, 0..batch, index)?;
                    if let Some(peepholes) = &self.peepholes {
                        sum = sum.with(Add, gate(peepholes, 0..1, index)?.with(Mul, cell.into()));
                    }
                    Ok(activate(0, sum))
                };
                let input = peeping(0, &old[1])?;
                let forget = match couples_gates {
                    true => input.clone().with_number(Mul, -1.0).with_number(Add, 1.0),
                    false => peeping(2, &old[1])?,
                };
                let update = input.with(Mul, activate(1, gate(&all, 0..batch, 3)?));
                let cell = evaluate(forget.with(Mul, (&old[1]).into()).with(Add, update))?;
                vec![evaluate(peeping(1, &cell)?.with(Mul, apply(2, (&cell).into())))?, cell]
            }
        })
    }
}
