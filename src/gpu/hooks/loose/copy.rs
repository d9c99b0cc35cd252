//! Copying a function as an optimiser sees it: with small functions of floats inlined, and with
//! variables replaced by their values where no branch comes between.

use std::collections::{HashMap, HashSet};

use naga::valid::{FunctionInfo, ModuleInfo};
use naga::{Block, Expression, Function, Handle, Module, Span, Statement, TypeInner};

use super::relax::Facts;
use crate::gpu::operands;

const UNKNOWN: &str = "the loose pass meets IR that it does not know";

pub(super) type Value = Handle<Expression>;
pub(super) type Outcome<T> = Result<T, String>;
/// The arguments of functions to which some caller passes a computed value.
type Arguments = HashSet<(Handle<Function>, usize)>;

/// The function being read.
struct Frame<'a> {
    old: &'a Function,
    info: &'a FunctionInfo,
    arguments: Vec<Value>,
    /// The new expression for each old one.
    copies: HashMap<Value, Value>,
}

pub(super) struct Copier<'a> {
    pub module: &'a Module,
    info: &'a ModuleInfo,
    computed_arguments: &'a mut Arguments,
    frame: Frame<'a>,
    pub new: Function,
    block: Block,
    /// What each variable holds, where that is known.
    held: HashMap<Value, Value>,
    pub facts: Facts,
}

/// The components of an `f32` or a vector of them.
fn float_components(ty: &TypeInner) -> Option<u8> {
    match *ty {
        TypeInner::Scalar(naga::Scalar::F32) => Some(1),
        TypeInner::Vector { size, scalar: naga::Scalar::F32 } => Some(size as u8),
        _ => None,
    }
}

fn has_floats(module: &Module, ty: Handle<naga::Type>) -> bool {
    match &module.types[ty].inner {
        TypeInner::Struct { members, .. } => members.iter().any(|m| has_floats(module, m.ty)),
        inner => float_components(inner).is_some(),
    }
}

fn is_helper(function: &Function) -> bool {
    function.name.as_ref().is_some_and(|name| name.starts_with("loose_"))
}

/// It takes or gives floats, has no variables, and returns only at its end.
pub(super) fn is_inlined(module: &Module, function: &Function) -> bool {
    let arguments = function.arguments.iter().map(|argument| argument.ty);
    let mut types = arguments.chain(function.result.as_ref().map(|result| result.ty));
    let mut returns = 0;
    naga::proc::any_statement(&function.body, &mut |statement| {
        returns += usize::from(matches!(statement, Statement::Return { .. }));
        false
    });
    types.any(|ty| has_floats(module, ty))
        && function.local_variables.is_empty()
        && returns == 1
        && matches!(function.body.last(), Some(Statement::Return { .. }))
}

impl<'a> Copier<'a> {
    pub fn run(
        module: &'a Module,
        info: &'a ModuleInfo,
        old: &'a Function,
        own_info: &'a FunctionInfo,
        handle: Option<Handle<Function>>,
        computed_arguments: &'a mut Arguments,
    ) -> Outcome<Function> {
        let (expressions, named_expressions, arguments, copies, block, held, facts) =
            Default::default();
        let new = Function { expressions, named_expressions, ..old.clone() };
        let frame = Frame { old, info: own_info, arguments, copies };
        let mut this = Self { module, info, computed_arguments, frame, new, block, held, facts };
        for index in 0..old.arguments.len() {
            let argument = this.add(Expression::FunctionArgument(index as u32));
            this.frame.arguments.push(argument);
            if handle.is_some_and(|handle| this.computed_arguments.contains(&(handle, index))) {
                this.facts.computed.insert(argument);
            }
        }
        for (handle, local) in old.local_variables.iter() {
            this.new.local_variables[handle].init = local.init.map(|v| this.copy(v)).transpose()?;
        }
        this.frame.copies.clear();
        this.new.body = this.nested(&old.body)?;
        Ok(this.new)
    }

    /// An expression that is evaluated here.
    pub fn add(&mut self, expression: Expression) -> Value {
        let is_emitted = !expression.needs_pre_emit();
        let value = self.new.expressions.append(expression, Span::UNDEFINED);
        if is_emitted {
            self.push(Statement::Emit(naga::Range::new_from_bounds(value, value)));
        }
        value
    }

    fn push(&mut self, statement: Statement) {
        self.block.push(statement, Span::UNDEFINED);
    }

    pub fn source_of(&self, old: Value) -> &'a Expression {
        &self.frame.old.expressions[old]
    }

    pub fn type_of(&self, old: Value) -> &'a TypeInner {
        self.frame.info[old].ty.inner_with(&self.module.types)
    }

    pub fn components_of(&self, old: Value) -> Option<u8> {
        float_components(self.type_of(old))
    }

    /// The new expression for `old`. One that no `Emit` covers is made at its first use.
    pub fn copy(&mut self, old: Value) -> Outcome<Value> {
        if let Some(&copy) = self.frame.copies.get(&old) {
            return Ok(copy);
        }
        let mut expression = self.source_of(old).clone();
        if let Expression::FunctionArgument(index) = expression {
            return Ok(self.frame.arguments[index as usize]);
        }
        self.replace(operands::of_expression(&mut expression).ok_or(UNKNOWN)?, Self::copy)?;
        let copy = self.new.expressions.append(expression, Span::UNDEFINED);
        self.frame.copies.insert(old, copy);
        Ok(copy)
    }

    fn replace(
        &mut self,
        values: Vec<&mut Value>,
        by: fn(&mut Self, Value) -> Outcome<Value>,
    ) -> Outcome<()> {
        values.into_iter().try_for_each(|value| by(self, *value).map(|new| *value = new))
    }

    /// `expression` of the operands that `by` makes. It is computed if one of them is.
    pub fn over(
        &mut self,
        mut expression: Expression,
        by: fn(&mut Self, Value) -> Outcome<Value>,
    ) -> Outcome<Value> {
        self.replace(operands::of_expression(&mut expression).ok_or(UNKNOWN)?, by)?;
        let is_computed = operands::of_expression(&mut expression)
            .ok_or(UNKNOWN)?
            .iter()
            .any(|v| self.facts.computed.contains(v));
        let value = self.add(expression);
        self.facts.computed.extend(is_computed.then_some(value));
        Ok(value)
    }

    /// The result of the function `name` of `loose.wgsl`.
    pub fn helper(&mut self, name: &str, components: u8, arguments: Vec<Value>) -> Outcome<Value> {
        let name = Some(format!("loose_{name}_{components}"));
        let found = self.module.functions.iter().find(|(_, function)| function.name == name);
        let result = found.map(|(handle, _)| self.inline(handle, arguments)).transpose()?;
        result.flatten().ok_or_else(|| format!("the loose pass has no {name:?}"))
    }

    fn inline(
        &mut self,
        handle: Handle<Function>,
        arguments: Vec<Value>,
    ) -> Outcome<Option<Value>> {
        let (old, info) = (&self.module.functions[handle], &self.info[handle]);
        let frame = Frame { old, info, arguments, copies: HashMap::new() };
        let (outer, mut result) = (std::mem::replace(&mut self.frame, frame), None);
        for statement in &old.body {
            match *statement {
                Statement::Return { value } => result = value.map(|v| self.copy(v)).transpose()?,
                _ => self.statement(statement)?,
            }
        }
        self.frame = outer;
        Ok(result)
    }

    fn nested(&mut self, old: &Block) -> Outcome<Block> {
        let (outer, flushed) = (std::mem::take(&mut self.block), self.facts.flushed.clone());
        self.held.clear();
        old.iter().try_for_each(|statement| self.statement(statement))?;
        self.held.clear();
        self.facts.flushed = flushed;
        Ok(std::mem::replace(&mut self.block, outer))
    }

    /// The local variable that a new `pointer` points into.
    fn variable_of(&self, pointer: Value) -> Option<Value> {
        match self.new.expressions[pointer] {
            Expression::Access { base, .. } | Expression::AccessIndex { base, .. } => {
                self.variable_of(base)
            }
            Expression::LocalVariable(_) => Some(pointer),
            _ => None,
        }
    }

    fn evaluate(&mut self, old: Value) -> Outcome<Value> {
        let expression = self.source_of(old).clone();
        if is_helper(self.frame.old) {
            return self.over(expression, Self::copy);
        }
        let Expression::Load { pointer } = expression else {
            return self.loosened(old, expression);
        };
        let pointer = self.copy(pointer)?;
        if let Some(&held) = self.held.get(&pointer) {
            return Ok(held);
        }
        let value = self.over(expression, Self::copy)?;
        if self.variable_of(pointer) == Some(pointer) {
            self.held.insert(pointer, value);
        }
        Ok(value)
    }

    fn store(&mut self, old_pointer: Value, old_value: Value) -> Outcome<Statement> {
        let (pointer, raw) = (self.copy(old_pointer)?, self.copy(old_value)?);
        let Some(variable) = self.variable_of(pointer) else {
            return Ok(Statement::Store { pointer, value: self.result(old_value)? });
        };
        self.held.remove(&variable);
        self.held.extend((variable == pointer).then_some((variable, raw)));
        if self.facts.computed.contains(&raw) {
            self.facts.computed.insert(variable);
        }
        // Flushing each step of a convolution's running sums would make it several times slower.
        let is_running = matches!(
            self.new.expressions[raw],
            Expression::Math { fun: naga::MathFunction::Fma, .. }
        );
        Ok(Statement::Store {
            pointer,
            value: if is_running { raw } else { self.result(old_value)? },
        })
    }

    fn statement(&mut self, statement: &Statement) -> Outcome<()> {
        use Statement as S;
        let new = match *statement {
            S::Emit(ref range) => {
                for old in range.clone() {
                    let copy = self.evaluate(old)?;
                    self.frame.copies.insert(old, copy);
                }
                return Ok(());
            }
            S::Call { function, ref arguments, result }
                if is_inlined(self.module, &self.module.functions[function]) =>
            {
                let arguments = arguments.iter().map(|&v| self.copy(v)).collect::<Outcome<_>>()?;
                let value = self.inline(function, arguments)?;
                self.frame.copies.extend(result.zip(value));
                return Ok(());
            }
            S::Store { pointer, value } => self.store(pointer, value)?,
            S::Block(ref old) => S::Block(self.nested(old)?),
            S::If { condition, ref accept, ref reject } => S::If {
                condition: self.copy(condition)?,
                accept: self.nested(accept)?,
                reject: self.nested(reject)?,
            },
            S::Switch { selector, ref cases } => {
                let selector = self.copy(selector)?;
                let case = |&naga::SwitchCase { value, ref body, fall_through }| {
                    Ok(naga::SwitchCase { value, body: self.nested(body)?, fall_through })
                };
                S::Switch { selector, cases: cases.iter().map(case).collect::<Outcome<_>>()? }
            }
            S::Loop { ref body, ref continuing, break_if } => S::Loop {
                body: self.nested(body)?,
                continuing: self.nested(continuing)?,
                break_if: break_if.map(|condition| self.copy(condition)).transpose()?,
            },
            _ => {
                let mut new = statement.clone();
                self.replace(operands::of_statement(&mut new).ok_or(UNKNOWN)?, Self::result)?;
                new
            }
        };
        if let S::Call { function, ref arguments, result } = new {
            self.held.clear();
            let computed =
                (0..arguments.len()).filter(|&at| self.facts.computed.contains(&arguments[at]));
            self.computed_arguments.extend(computed.map(|at| (function, at)));
            let gives = self.module.functions[function].result.as_ref();
            let is_float = gives.is_some_and(|gives| has_floats(self.module, gives.ty));
            self.facts.computed.extend(result.filter(|_| is_float));
        }
        self.push(new);
        Ok(())
    }
}
