//! Finding the activations that exporters spell out in several nodes.
//!
//! Each is `x` times a gate, with constant factors wherever the exporter likes. So this follows
//! what each value is as a function of some `x`, until one is a whole activation.

use std::f32::consts::FRAC_1_SQRT_2;

use super::element::Numbers;
use super::graph::{Slot, Source, Step};
use super::operators::{Role, activation, exact_gelu};
use crate::ops::Activation;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Fusable(Activation),
    Gelu,
}

#[derive(Clone, Copy, PartialEq)]
enum Term {
    X,
    XPlusThree,
    /// `erf(x / √2)`.
    Erf,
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
pub(super) fn find_activations(steps: &mut [Step], slots: usize) {
    let mut forms = vec![None; slots];
    for step in steps {
        let Some(form) = form_of(step, &forms) else { continue };
        match form.term {
            Term::Whole(kind) if form.is(form.term, 1.0) => {
                step.sources = vec![Source::Slot(form.x)];
                step.operator = match kind {
                    Kind::Fusable(kind) => activation(kind),
                    Kind::Gelu => exact_gelu(),
                };
            }
            _ => forms[step.targets[0]] = Some(form),
        }
    }
}

fn form_of(step: &Step, forms: &[Option<Form>]) -> Option<Form> {
    let number =
        |source: &Source| match source.constant().filter(|value| value.rank() == 0)?.host()? {
            Numbers::Floats(one) => Some(one[0]),
            Numbers::Integers(_) => None,
        };
    let slots: Vec<_> = step.reads().collect();
    let numbers = step.sources.iter().filter(|source| source.slot().is_none()).map(number);
    let numbers = numbers.collect::<Option<Vec<_>>>()?;
    let (&first, comes_first) = (slots.first()?, step.sources[0].slot().is_some());
    let (plain, known) = (Form::plain(first), forms[first]);
    let scaled = |by: f32| {
        let form = known.filter(|form| form.term != Term::X).unwrap_or(plain);
        Some(Form { factor: form.factor * by, ..form })
    };
    let after = |before, factor| known.filter(|form| form.is(before, factor));
    let becomes = |form: Form, term, factor| Some(Form { term, factor, ..form });

    match (&step.operator.role, step.op, &slots[..], &numbers[..]) {
        (&Role::Gate(kind), ..) => becomes(plain, Term::Gate(Kind::Fusable(kind)), 1.0),
        (_, "Mul", [_], &[by]) => scaled(by),
        (_, "Div", [_], &[by]) if comes_first => scaled(by.recip()),
        (_, "Erf", ..) => becomes(after(Term::X, FRAC_1_SQRT_2)?, Term::Erf, 1.0),
        (_, "Add", [_], [1.0]) => becomes(after(Term::Erf, 1.0)?, Term::Gate(Kind::Gelu), 2.0),
        (_, "Add", [_], [3.0]) => becomes(plain, Term::XPlusThree, 1.0),
        (_, "Clip", [_], [0.0, 6.0]) if comes_first => {
            let gate = Term::Gate(Kind::Fusable(Activation::HardSwish));
            becomes(after(Term::XPlusThree, 1.0)?, gate, 6.0)
        }
        (_, "Mul", &[a, b], _) => gated(forms, a, b).or(gated(forms, b, a)),
        _ => None,
    }
}

/// The product of a multiple of some `x` and a gate of the same `x`.
fn gated(forms: &[Option<Form>], multiple: Slot, gate: Slot) -> Option<Form> {
    let Form { x, term: Term::Gate(kind), factor } = forms[gate]? else { return None };
    let multiple = if multiple == x { Form::plain(x) } else { forms[multiple]? };
    let whole = Form { x, term: Term::Whole(kind), factor: factor * multiple.factor };
    (multiple.x == x && multiple.term == Term::X).then_some(whole)
}
