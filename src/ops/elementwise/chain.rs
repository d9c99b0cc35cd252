//! Several functions of floats in one kernel, which stores only the last result.

use std::array::from_fn;

use super::lines::{INPUTS, Lines, lines_kernel};
use super::parts::{self, Layout};
use super::{Binary, Function, Unary, broadcast_shape};
use crate::gpu::{Call, Kernel, Span};
use crate::ops::part::Part;
use crate::{DType, Result};

/// How `shaders/elementwise/chain.wgsl` numbers its values, after the inputs.
const FIRST_NUMBER: usize = INPUTS.len();
const FIRST_RESULT: usize = 16;

/// The constants that describe each link to the shader.
const LINKS: [[&str; 2]; 8] = [
    ["function0", "operands0"],
    ["function1", "operands1"],
    ["function2", "operands2"],
    ["function3", "operands3"],
    ["function4", "operands4"],
    ["function5", "operands5"],
    ["function6", "operands6"],
    ["function7", "operands7"],
];

/// The families that the shader includes. Each link is a copy of its family's code until the
/// compiler has pruned it, so each takes its share of a chain's `MOST_CODE`.
const FAMILIES: [(&str, usize); 6] = [
    ("basic", 1),
    ("piecewise", 1),
    ("arithmetic", 2),
    ("curves", 2),
    ("activations", 2),
    ("special", 7),
];
const MOST_CODE: usize = 13;

/// An operand of a link.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Term {
    /// The input of this number.
    Input(usize),
    /// The bits of a number, which is no part of the kernel's variant.
    Bits(u32),
    /// The result of the link of this number.
    Link(usize),
}

impl From<f32> for Term {
    fn from(number: f32) -> Self {
        Self::Bits(number.to_bits())
    }
}

impl From<i32> for Term {
    fn from(number: i32) -> Self {
        Self::Bits(number as u32)
    }
}

/// A function of single elements, which may be a link of a chain.
#[derive(Clone, Copy)]
pub(crate) enum Link {
    Unary(Unary),
    Binary(Binary),
    /// With this number on the right.
    WithNumber(Binary, f32),
}

/// What a chain reads.
pub(crate) enum ChainInput {
    Part(Part),
    Number(f32),
}

/// Each chain is a variant of one kernel, and gives the bits that its links would give one by one.
#[derive(Clone, Default)]
pub(crate) struct Chain {
    inputs: usize,
    numbers: Vec<u32>,
    /// Each function, with the numbers of its operands.
    links: Vec<(Function, [usize; 3])>,
    code: usize,
}

impl Chain {
    /// Appends `link`, and gives its result. `None` if there is no room, or if it is no function
    /// of floats that always has a result; the chain is then of no more use.
    pub fn push(&mut self, call: Call<'_>, link: Link, operands: &[Term]) -> Option<Term> {
        let (function, dtype, terms) = match (link, operands) {
            (Link::Unary(unary), &[x]) => unary.lowered(call, x, DType::F32).ok()?,
            (Link::Binary(binary), &[a, b]) => {
                let (function, dtype, _) = binary.lowered(DType::F32);
                (function, dtype, vec![a, b])
            }
            (Link::WithNumber(binary, number), &[a]) => {
                return self.push(call, Link::Binary(binary), &[a, number.into()]);
            }
            _ => return None,
        };
        let is_plain = [dtype, function.result_type(dtype)] == [DType::F32; 2];
        if !is_plain || function.rounds() > 0 || self.links.len() == LINKS.len() {
            return None;
        }
        let (_, code) = FAMILIES.iter().find(|(file, _)| *file == function.family().file)?;
        self.code = Some(self.code + code).filter(|&code| code <= MOST_CODE)?;
        let values = terms.into_iter().map(|term| self.value_of(term));
        let values = values.collect::<Option<Vec<_>>>()?;
        self.links.push((function, from_fn(|index| values[index.min(values.len() - 1)])));
        Some(Term::Link(self.links.len() - 1))
    }

    fn value_of(&mut self, term: Term) -> Option<usize> {
        match term {
            Term::Input(input) => {
                self.inputs = self.inputs.max(input + 1);
                Some(input).filter(|&value| value < FIRST_NUMBER)
            }
            Term::Bits(bits) => {
                self.numbers.push(bits);
                Some(FIRST_NUMBER + self.numbers.len() - 1).filter(|&value| value < FIRST_RESULT)
            }
            Term::Link(link) => (link < self.links.len()).then_some(FIRST_RESULT + link),
        }
    }

    fn kernel(&self) -> Kernel {
        let mut kernel = lines_kernel("elementwise/chain").with("inputs", self.inputs);
        for (file, _) in FAMILIES {
            kernel = kernel.with(file, Function::names_in(file));
        }
        for ([name, operands], &(function, [a, b, c])) in LINKS.into_iter().zip(&self.links) {
            kernel = kernel.with(name, function.name()).with(operands, (a * 100 + b) * 100 + c);
        }
        kernel
    }

    /// Writes the last link's result to `output`, which has the shape to which the `f32` inputs
    /// broadcast. False, with nothing done, if their axes do not merge into the kernel's.
    pub fn run(&self, call: Call<'_>, inputs: &[ChainInput], output: &Part) -> Result<bool> {
        let shape = output.shape();
        let mut numbers = [0; FIRST_RESULT];
        numbers[FIRST_NUMBER..][..self.numbers.len()].copy_from_slice(&self.numbers);
        let mut tensors: [Option<Part>; INPUTS.len()] = Default::default();
        for (index, input) in inputs.iter().enumerate().take(self.inputs) {
            match input {
                ChainInput::Number(number) => numbers[index] = number.to_bits(),
                ChainInput::Part(part) => {
                    call.expect("input", part.whole(), DType::F32)?;
                    let shapes = [("input", &part.shape()[..]), ("output", &shape)];
                    if broadcast_shape(call, &shapes)? != shape || part.lies_in(output.whole()) {
                        return Ok(false);
                    }
                    tensors[index] = Some(part.clone());
                }
            }
        }
        let covers = |part: &Option<Part>| {
            parts::broadcast(part.as_ref().map_or(&[][..], Part::extents), &shape)
        };
        let mut all: Vec<_> = tensors.iter().map(covers).collect();
        all.push(parts::broadcast(output.extents(), &shape));
        let Some(Layout { sizes, operands }) = Layout::of(&shape, &all) else { return Ok(false) };

        let (lines, own) = (Lines::of(call, sizes), operands[INPUTS.len()]);
        let whole = own.map(|cover| cover.extent.whole);
        let job = (lines.job(call, self.kernel(), sizes.map(Span::all)))
            .param("numbers", numbers)
            .param("is_tensor", tensors.each_ref().map(Option::is_some))
            .param("output_starts", parts::starts(own))
            .write("output", output.whole().storage(), whole, |tile| parts::touched(own, tile));
        let storages = tensors.iter().map(|part| Some(part.as_ref()?.whole().storage()));
        let accesses = (1 + tensors.iter().flatten().count() + self.code) as u64;
        parts::read(job, storages.zip(operands.iter().copied()))
            .run(|tile| lines.cost(tile, lines.invocations(tile), accesses, 0))?;
        Ok(true)
    }
}

/// Chains are too many to list. These are as long as any, and have every family and number of
/// inputs between them.
pub(super) fn sample_kernels() -> Vec<Kernel> {
    use Function as F;
    let samples: [&[Function]; INPUTS.len()] = [
        &[F::Exp, F::Log, F::Sqrt, F::Silu, F::Gelu, F::Mish, F::Round],
        &[F::Div, F::Div, F::Div, F::Div, F::Div, F::Clamp, F::Relu],
        &[F::Pow, F::Tanh, F::Sigmoid, F::Maximum],
        &[F::HardSigmoid, F::Mul, F::Add, F::Sub, F::LeakyRelu, F::Floor, F::Mul, F::Sin],
    ];
    let chain = |(last_input, functions): (usize, &[Function])| {
        let link = |(index, &function): (usize, &Function)| {
            let before = if index == 0 { 0 } else { FIRST_RESULT + index - 1 };
            (function, [before, index.min(last_input), FIRST_NUMBER + index])
        };
        let links = functions.iter().enumerate().map(link).collect();
        Chain { inputs: last_input + 1, links, ..Chain::default() }.kernel()
    };
    samples.into_iter().enumerate().map(chain).collect()
}
