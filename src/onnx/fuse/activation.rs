//! Finding a SiLU, HardSwish or GELU that is written as several nodes, such as `x * Sigmoid(x)`.
//!
//! Each is `x` times a gate, and exporters put the constant factors anywhere. So this tracks each
//! value as a function of some `x`, until one is a whole activation.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::Draft;
use crate::Result;
use crate::gpu::Call;
use crate::onnx::graph::{Slot, Source, Step};
use crate::onnx::operators::{Role, activation, gelu};
use crate::ops::Activation;

/// GELU's approximation is `tanh(√(2 / π) * (x + CUBE_FACTOR * x³))`.
const CUBE_FACTOR: f32 = 0.044715;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Fusable(Activation),
    Gelu { by_tanh: bool },
}

#[derive(Clone, Copy, PartialEq)]
enum Term {
    X,
    XPlusThree,
    Square,
    Cube,
    /// `x + CUBE_FACTOR * x³`.
    Cubic,
    /// `erf(x / √2)`, or its approximation.
    Erf {
        by_tanh: bool,
    },
    /// What `x` is multiplied by in an activation.
    Gate(Kind),
    Whole(Kind),
}

/// `factor` times `term` of the value in slot `x`.
#[derive(Clone, Copy)]
struct Form {
    x: Slot,
    term: Term,
    factor: f32,
}

impl Form {
    fn plain(x: Slot) -> Self {
        Self { x, term: Term::X, factor: 1.0 }
    }

    /// Exporters round their constants to about seven digits.
    fn is(self, term: Term, factor: f32) -> bool {
        self.term == term && (self.factor - factor).abs() < 1e-6
    }
}

/// Replaces the last step of each such activation. The others stay, for any other reader.
pub(super) fn find(_: Call<'_>, draft: &mut Draft) -> Result<()> {
    let mut forms = vec![None; draft.slots];
    for step in &mut draft.steps {
        let Some(form) = form_of(step, &forms) else { continue };
        match form.term {
            Term::Whole(kind) if form.is(form.term, 1.0) => {
                step.sources = vec![Source::Slot(form.x)];
                (step.op, step.operator) = match kind {
                    Kind::Fusable(kind) => ("Activation", activation(kind)),
                    Kind::Gelu { by_tanh: false } => ("Gelu", gelu(false)),
                    Kind::Gelu { by_tanh: true } => ("GeluTanh", gelu(true)),
                };
            }
            _ => forms[step.targets[0]] = Some(form),
        }
    }
    Ok(())
}

fn form_of(step: &Step, forms: &[Option<Form>]) -> Option<Form> {
    let number = |source: &Source| source.constant().filter(|one| one.rank() == 0)?.lone_float();
    let slots: Vec<_> = step.reads().collect();
    let numbers = step.sources.iter().filter(|source| source.slot().is_none()).map(number);
    let numbers = numbers.collect::<Option<Vec<_>>>()?;
    let (&first, comes_first) = (slots.first()?, step.sources[0].slot().is_some());
    let (plain, known) = (Form::plain(first), forms[first]);
    let scaled = |by: f32| {
        let form =
            known.filter(|form| !matches!(form.term, Term::X | Term::Square)).unwrap_or(plain);
        Some(Form { factor: form.factor * by, ..form })
    };
    let after = |before, factor| known.filter(|form| form.is(before, factor));
    let becomes = |form: Form, term, factor| Some(Form { term, factor, ..form });

    match (&step.operator.role, step.op, &slots[..], &numbers[..]) {
        (&Role::Gate(kind), ..) => becomes(plain, Term::Gate(Kind::Fusable(kind)), 1.0),
        (_, "Mul", [_], &[by]) => scaled(by),
        (_, "Div", [_], &[by]) if comes_first => scaled(by.recip()),
        (_, "Erf", ..) => {
            becomes(after(Term::X, FRAC_1_SQRT_2)?, Term::Erf { by_tanh: false }, 1.0)
        }
        (_, "Pow", [_], [3.0]) if comes_first => becomes(plain, Term::Cube, 1.0),
        (_, "Add", &[a, b], _) => cubic(forms, a, b).or(cubic(forms, b, a)),
        (_, "Tanh", ..) => {
            becomes(after(Term::Cubic, FRAC_2_PI.sqrt())?, Term::Erf { by_tanh: true }, 1.0)
        }
        (_, "Add", [_], [1.0]) => {
            let Term::Erf { by_tanh } = known?.term else { return None };
            becomes(after(known?.term, 1.0)?, Term::Gate(Kind::Gelu { by_tanh }), 2.0)
        }
        (_, "Add", [_], [3.0]) => becomes(plain, Term::XPlusThree, 1.0),
        (_, "Clip", [_], [0.0, 6.0]) if comes_first => {
            let gate = Term::Gate(Kind::Fusable(Activation::HardSwish));
            becomes(after(Term::XPlusThree, 1.0)?, gate, 6.0)
        }
        (_, "Mul", &[a, b], _) if a == b => becomes(plain, Term::Square, 1.0),
        (_, "Mul", &[a, b], _) => gated(forms, a, b).or(gated(forms, b, a)),
        _ => None,
    }
}

fn cubic(forms: &[Option<Form>], x: Slot, cube: Slot) -> Option<Form> {
    let cube = forms[cube].filter(|cube| cube.x == x && cube.is(Term::Cube, CUBE_FACTOR));
    cube.map(|_| Form { term: Term::Cubic, ..Form::plain(x) })
}

/// The product of a multiple of some `x`, and a gate or the square of the same `x`.
fn gated(forms: &[Option<Form>], multiple: Slot, gate: Slot) -> Option<Form> {
    let Form { x, term, factor } = forms[gate]?;
    let term = match term {
        Term::Gate(kind) => Term::Whole(kind),
        Term::Square => Term::Cube,
        _ => return None,
    };
    let multiple = if multiple == x { Form::plain(x) } else { forms[multiple]? };
    let whole = Form { x, term, factor: factor * multiple.factor };
    (multiple.x == x && multiple.term == Term::X).then_some(whole)
}

/// What `step` computes, if a convolution or a product can apply it.
pub(super) fn activation_of(step: &Step) -> Option<Activation> {
    match (&step.operator.role, step.op) {
        (&Role::Activation(activation), _) => Some(activation),
        (Role::Gelu { by_tanh: false }, _) => Some(Activation::Gelu),
        (Role::Gelu { by_tanh: true }, _) => Some(Activation::GeluTanh),
        (_, "Sigmoid") => Some(Activation::Sigmoid),
        _ => None,
    }
}
