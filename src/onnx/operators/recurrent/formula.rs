//! Elementwise arithmetic on parts of tensors, in as few kernels as hold it.

use crate::gpu::Call;
use crate::ops::elementwise::chain::{Chain, ChainInput, Link, Term};
use crate::ops::part::Part;
use crate::ops::{Binary, Unary};
use crate::{DType, Result, Tensor};

#[derive(Clone)]
pub(super) enum Formula {
    Part(Part),
    Of(Link, Vec<Formula>),
}

impl From<&Tensor> for Formula {
    fn from(tensor: &Tensor) -> Self {
        Self::Part(tensor.into())
    }
}

impl Formula {
    pub fn map(self, function: Unary) -> Self {
        Self::Of(Link::Unary(function), vec![self])
    }

    pub fn with(self, function: Binary, other: Self) -> Self {
        Self::Of(Link::Binary(function), vec![self, other])
    }

    pub fn with_number(self, function: Binary, number: f32) -> Self {
        Self::Of(Link::WithNumber(function, number), vec![self])
    }

    /// Its result, in the `shape` to which its parts broadcast.
    pub fn evaluate(&self, call: Call<'_>, shape: &[usize]) -> Result<Tensor> {
        let Self::Of(link, operands) = self else {
            return self.clone().with_number(Binary::Mul, 1.0).evaluate(call, shape);
        };
        let (mut chain, mut inputs) = (Chain::default(), Vec::new());
        if self.append(call, &mut chain, &mut inputs).is_some() {
            let output = call.output(shape, DType::F32)?;
            return match output.is_empty() || chain.run(call, &inputs, &Part::from(&output))? {
                true => Ok(output),
                false => Err(call.internal("a formula's parts do not broadcast")),
            };
        }
        if operands.iter().all(|operand| matches!(operand, Self::Part(_))) {
            return Err(call.bad_argument("an activation's alpha or beta is out of range"));
        }
        let apart = |operand: &Self| match operand {
            Self::Part(_) => Ok(operand.clone()),
            Self::Of(..) => Ok(Self::from(&operand.evaluate(call, shape)?)),
        };
        Self::Of(*link, operands.iter().map(apart).collect::<Result<_>>()?).evaluate(call, shape)
    }

    /// `None` if the chain has no room.
    fn append(
        &self,
        call: Call<'_>,
        chain: &mut Chain,
        inputs: &mut Vec<ChainInput>,
    ) -> Option<Term> {
        match self {
            Self::Part(part) => {
                inputs.push(ChainInput::Part(part.clone()));
                Some(Term::Input(inputs.len() - 1))
            }
            Self::Of(link, operands) => {
                let terms = operands.iter().map(|operand| operand.append(call, chain, inputs));
                let terms = terms.collect::<Option<Vec<_>>>()?;
                chain.push(call, *link, &terms)
            }
        }
    }
}
