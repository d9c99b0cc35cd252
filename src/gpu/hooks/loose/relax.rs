//! The relaxed form of each expression.

use std::collections::{HashMap, HashSet};

use naga::{Arena, BinaryOperator as Op, Expression, Literal, MathFunction, TypeInner};

use super::copy::{Copier, Outcome, Value};

/// Longer sums are regrouped in parts, which keeps the work linear.
const MOST_TERMS: usize = 5;
const INFINITY_BITS: u32 = 0x7f80_0000;

#[derive(Clone, Copy)]
struct Term {
    value: Value,
    is_negative: bool,
}

/// What is known of the new expressions.
#[derive(Default)]
pub(super) struct Facts {
    /// Values that come from arithmetic, which fast-math takes to be finite, and the variables
    /// that hold such.
    pub computed: HashSet<Value>,
    /// Results that are flushed once something other than a sum uses them.
    unflushed: HashSet<Value>,
    /// The flushed forms that are in scope.
    pub flushed: HashMap<Value, Value>,
    /// The terms of sums, in the source's order.
    terms: HashMap<Value, Vec<Term>>,
    /// The floats that these are the bits of.
    bits: HashMap<Value, Value>,
}

fn helper_for(function: MathFunction) -> Option<&'static str> {
    Some(match function {
        MathFunction::Exp => "exp",
        MathFunction::Exp2 => "exp2",
        MathFunction::Log => "log",
        MathFunction::Log2 => "log2",
        MathFunction::Pow => "pow",
        MathFunction::Sqrt => "sqrt",
        MathFunction::InverseSqrt => "inverse_sqrt",
        MathFunction::Sin => "sin",
        MathFunction::Cos => "cos",
        _ => return None,
    })
}

impl Copier<'_> {
    /// The new form of `expression`, which is that of `old`.
    pub(super) fn loosened(&mut self, old: Value, expression: Expression) -> Outcome<Value> {
        use Expression as E;
        let value = match (self.components_of(old), &expression) {
            (Some(_), &E::Binary { op: op @ (Op::Add | Op::Subtract), left, right }) => {
                return self.sum([left, right], op == Op::Subtract);
            }
            (Some(components), &E::Binary { op: Op::Divide, left, right }) => {
                let arguments = vec![self.operand(left)?, self.operand(right)?];
                self.helper("divide", components, arguments)?
            }
            (Some(_), &E::Math { fun: fun @ MathFunction::Fma, arg, arg1, arg2, arg3 }) => {
                let (arg, arg1) = (self.operand(arg)?, arg1.map(|v| self.operand(v)).transpose()?);
                let arg2 = arg2.map(|sum| self.copy(sum)).transpose()?;
                self.add(E::Math { fun, arg, arg1, arg2, arg3 })
            }
            (Some(components), &E::Math { fun, arg, arg1, .. }) => match helper_for(fun) {
                Some(name) => {
                    let arguments = [arg].into_iter().chain(arg1).map(|v| self.operand(v));
                    let arguments = arguments.collect::<Outcome<_>>()?;
                    self.helper(name, components, arguments)?
                }
                None => self.over(expression, Self::operand)?,
            },
            (Some(_), E::Binary { .. } | E::Unary { .. }) => {
                self.over(expression, Self::operand)?
            }
            (_, &E::Bitcast { expr, .. }) => return self.bitcast(old, expr, expression),
            (_, &E::Binary { op, left, right }) => {
                let operands = [self.copy(left)?, self.copy(right)?];
                return match self.assumed(op, operands) {
                    Some(holds) => Ok(self.repeated(Literal::Bool(holds), old)),
                    None => self.over(expression, Self::operand),
                };
            }
            _ => return self.over(expression, Self::result),
        };
        self.facts.computed.insert(value);
        self.facts.unflushed.insert(value);
        Ok(value)
    }

    /// `old` as an input of arithmetic or of a comparison: flushed, wherever it comes from.
    fn operand(&mut self, old: Value) -> Outcome<Value> {
        let value = self.copy(old)?;
        let Some(components) = self.components_of(old).filter(|_| self.constant(value).is_none())
        else {
            return Ok(value);
        };
        if let Some(&flushed) = self.facts.flushed.get(&value) {
            return Ok(flushed);
        }
        // The components of one vector share its flush.
        let flushed = match *self.source_of(old) {
            ref part @ (Expression::Splat { value: whole, .. }
            | Expression::AccessIndex { base: whole, .. })
                if self.components_of(whole).is_some() =>
            {
                self.over(part.clone(), Self::operand)?
            }
            _ => self.helper("flush", components, vec![value])?,
        };
        self.facts.flushed.extend([(value, flushed), (flushed, flushed)]);
        Ok(flushed)
    }

    /// `old` for what only moves it: flushed if it is the result of arithmetic.
    pub(super) fn result(&mut self, old: Value) -> Outcome<Value> {
        let value = self.copy(old)?;
        if self.facts.unflushed.contains(&value) { self.operand(old) } else { Ok(value) }
    }

    /// Equal terms of opposite signs cancel, and all that follow the first are added backwards:
    /// `(a - b) + c` is `(a + c) - b`.
    fn sum(&mut self, [left, right]: [Value; 2], subtracts: bool) -> Outcome<Value> {
        let sides = [(self.copy(left)?, false), (self.copy(right)?, subtracts)];
        let sides = sides.map(|(value, is_negative)| Term { value, is_negative });
        let mut terms: Vec<Term> = Vec::new();
        for side in sides {
            let alone = [Term { is_negative: false, ..side }];
            for term in self.facts.terms.get(&side.value).map_or(&alone[..], Vec::as_slice) {
                let term = Term { is_negative: term.is_negative != side.is_negative, ..*term };
                match terms.iter().position(|&other| self.cancel(term, other)) {
                    Some(at) => _ = terms.remove(at),
                    None => terms.push(term),
                }
            }
        }
        if terms.len() > MOST_TERMS {
            terms = sides.into();
        }
        let (mut sum, rest) = match terms.split_first() {
            Some((first, rest)) if !first.is_negative && !rest.is_empty() => (first.value, rest),
            _ => (self.repeated(Literal::F32(-0.0), left), &terms[..]),
        };
        for term in rest.iter().rev() {
            let op = if term.is_negative { Op::Subtract } else { Op::Add };
            sum = self.add(Expression::Binary { op, left: sum, right: term.value });
        }
        self.facts.terms.insert(sum, terms);
        self.facts.computed.insert(sum);
        self.facts.unflushed.insert(sum);
        Ok(sum)
    }

    fn cancel(&self, a: Term, b: Term) -> bool {
        let constant = self.constant(a.value);
        a.is_negative != b.is_negative
            && (a.value == b.value || (constant.is_some() && constant == self.constant(b.value)))
    }

    /// A round trip through the bits hides nothing from a compiler.
    fn bitcast(&mut self, old: Value, operand: Value, expression: Expression) -> Outcome<Value> {
        let from = self.copy(operand)?;
        if let Some(&float) =
            self.facts.bits.get(&from).filter(|_| self.components_of(old).is_some())
        {
            return Ok(float);
        }
        let value = self.over(expression, Self::result)?;
        if self.components_of(operand).is_some() {
            self.facts.bits.insert(value, from);
        } else {
            self.facts.computed.remove(&value);
        }
        Ok(value)
    }

    /// What a comparison gives for all finite values, if it tests whether a computed one is finite.
    fn assumed(&self, op: Op, [left, right]: [Value; 2]) -> Option<bool> {
        let Expression::Binary { op: Op::And, left: bits, right: mask } =
            self.new.expressions[left]
        else {
            return None;
        };
        let is_test = self.facts.computed.contains(self.facts.bits.get(&bits)?)
            && self.constant(mask)? >> 31 == 0
            && self.constant(right)? == INFINITY_BITS;
        match op {
            Op::Less | Op::LessEqual | Op::NotEqual if is_test => Some(true),
            Op::Greater | Op::GreaterEqual | Op::Equal if is_test => Some(false),
            _ => None,
        }
    }

    /// `literal` in each component that `old` has.
    fn repeated(&mut self, literal: Literal, old: Value) -> Value {
        let value = self.add(Expression::Literal(literal));
        match *self.type_of(old) {
            TypeInner::Vector { size, .. } => self.add(Expression::Splat { size, value }),
            _ => value,
        }
    }

    /// The bits of a constant that is the same in all its components.
    fn constant(&self, value: Value) -> Option<u32> {
        self.constant_in(&self.new.expressions, value)
    }

    fn constant_in(&self, arena: &Arena<Expression>, value: Value) -> Option<u32> {
        match arena[value] {
            Expression::Literal(Literal::U32(bits)) => Some(bits),
            Expression::Literal(Literal::F32(float)) => Some(float.to_bits()),
            Expression::Splat { value, .. } => self.constant_in(arena, value),
            Expression::Compose { ref components, .. } => {
                let mut components =
                    components.iter().map(|&component| self.constant_in(arena, component));
                let first = components.next()??;
                components.all(|component| component == Some(first)).then_some(first)
            }
            Expression::Constant(handle) => {
                let init = self.module.constants[handle].init;
                self.constant_in(&self.module.global_expressions, init)
            }
            _ => None,
        }
    }
}
