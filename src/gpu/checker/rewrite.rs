//! Copying a function statement by statement. naga wants every expression after its operands, so
//! nothing can be inserted in place.

use std::collections::HashMap;

use naga::BinaryOperator::{And, InclusiveOr};
use naga::valid::FunctionInfo;
use naga::{Block, Expression, Function, Handle, Module, Span, Statement, TypeInner};

use super::Instrument;
use super::access::Bound;
use super::helpers::{self, Helpers};
use super::report::{Action, Site};
use crate::gpu::operands;

pub(super) type Value = Handle<Expression>;

/// What the functions of one module share.
pub(super) struct Context<'a> {
    pub instrument: Instrument<'a>,
    pub old: &'a Module,
    pub helpers: Helpers,
    /// For each old function, whether it has a barrier.
    pub waits: Vec<bool>,
    pub functions: HashMap<Handle<Function>, Handle<Function>>,
    pub globals: &'a mut naga::Arena<naga::GlobalVariable>,
    pub sites: Vec<Site>,
}

pub(super) struct Rewriter<'a, 'm> {
    pub context: &'a mut Context<'m>,
    pub old: &'m Function,
    info: &'m FunctionInfo,
    pub new: Function,
    /// The block being written.
    pub block: Block,
    /// The new expression for each old one.
    pub copies: HashMap<Value, Value>,
    /// For each old pointer, the indices on the way to it, outermost first.
    pub bounds: HashMap<Value, Vec<Bound>>,
}

impl<'a, 'm> Rewriter<'a, 'm> {
    pub fn rewrite(
        context: &'a mut Context<'m>,
        old: &'m Function,
        info: &'m FunctionInfo,
    ) -> Result<Function, String> {
        let new = Function {
            expressions: Default::default(),
            named_expressions: Default::default(),
            body: Block::new(),
            ..old.clone()
        };
        let (block, copies, bounds) = Default::default();
        let mut this = Self { context, old, info, new, block, copies, bounds };
        this.new.body = this.nested(|this| this.statements(&old.body))?;
        for (handle, local) in old.local_variables.iter() {
            this.new.local_variables[handle].init = local.init.map(|v| this.copy(v)).transpose()?;
        }
        Ok(this.new)
    }

    pub fn type_of(&self, old: Value) -> &'m TypeInner {
        self.info[old].ty.inner_with(&self.context.old.types)
    }

    pub fn push(&mut self, statement: Statement) {
        self.block.push(statement, Span::UNDEFINED);
    }

    /// An expression that no `Emit` covers: a literal, a variable or the result of a statement.
    pub fn declare(&mut self, expression: Expression) -> Value {
        self.new.expressions.append(expression, Span::UNDEFINED)
    }

    /// An expression that is evaluated here.
    pub fn emit(&mut self, expression: Expression) -> Value {
        let value = self.declare(expression);
        self.push(Statement::Emit(naga::Range::new_from_bounds(value, value)));
        value
    }

    pub fn word(&mut self, value: u32) -> Value {
        self.declare(Expression::Literal(naga::Literal::U32(value)))
    }

    /// A pointer to a new variable.
    pub fn variable(&mut self, ty: Handle<naga::Type>, space: naga::AddressSpace) -> Value {
        let (name, init, binding) = (None, None, None);
        let pointer = if space == naga::AddressSpace::Function {
            let local = naga::LocalVariable { name, ty, init };
            Expression::LocalVariable(self.new.local_variables.append(local, Span::UNDEFINED))
        } else {
            let memory_decorations = naga::MemoryDecorations::empty();
            let global =
                naga::GlobalVariable { name, space, binding, ty, init, memory_decorations };
            Expression::GlobalVariable(self.context.globals.append(global, Span::UNDEFINED))
        };
        self.declare(pointer)
    }

    pub fn call(&mut self, function: Handle<Function>, arguments: Vec<Value>) {
        self.push(Statement::Call { function, arguments, result: None });
    }

    fn ask(&mut self, function: Handle<Function>, arguments: Vec<Value>) -> Value {
        let result = self.declare(Expression::CallResult(function));
        self.push(Statement::Call { function, arguments, result: Some(result) });
        result
    }

    /// The number by which the device names `site`.
    pub fn site(&mut self, site: Site) -> Value {
        self.context.sites.push(site);
        self.word(self.context.sites.len() as u32)
    }

    /// The block that `write` writes.
    pub fn nested(
        &mut self,
        write: impl FnOnce(&mut Self) -> Result<(), String>,
    ) -> Result<Block, String> {
        let outer = std::mem::take(&mut self.block);
        write(self)?;
        Ok(std::mem::replace(&mut self.block, outer))
    }

    pub fn only_if(&mut self, condition: Value, accept: Block) {
        self.push(Statement::If { condition, accept, reject: Block::new() });
    }

    /// The new expression for `old`.
    pub fn copy(&mut self, old: Value) -> Result<Value, String> {
        if let Some(&copy) = self.copies.get(&old) {
            return Ok(copy);
        }
        let expression = self.with_new_operands(old)?;
        let copy = self.declare(expression);
        self.copies.insert(old, copy);
        Ok(copy)
    }

    fn replace<'v>(
        &mut self,
        values: impl IntoIterator<Item = &'v mut Value>,
    ) -> Result<(), String> {
        values.into_iter().try_for_each(|value| self.copy(*value).map(|copy| *value = copy))
    }

    pub fn with_new_operands(&mut self, old: Value) -> Result<Expression, String> {
        let mut expression = self.old.expressions[old].clone();
        if let Expression::CallResult(function) = &mut expression {
            *function = self.context.functions[function];
        }
        self.replace(operands::of_expression(&mut expression).ok_or(UNSUPPORTED)?)?;
        Ok(expression)
    }

    fn statements(&mut self, block: &Block) -> Result<(), String> {
        block.span_iter().try_for_each(|(statement, &span)| self.statement(statement, span))
    }

    fn statement(&mut self, statement: &Statement, span: Span) -> Result<(), String> {
        use Statement as S;
        let block = |this: &mut Self, old: &Block| this.nested(|this| this.statements(old));
        let new = match *statement {
            S::Emit(ref range) => {
                return range.clone().try_for_each(|old| {
                    let copy = self.evaluate(old)?;
                    self.copies.insert(old, copy);
                    // In MSL `&` and `|` make an int of bools, which a struct's braces may not
                    // narrow. With a name, it goes through a variable first.
                    if let Expression::Binary { op: And | InclusiveOr, .. } =
                        self.old.expressions[old]
                        && *self.type_of(old) == TypeInner::Scalar(naga::Scalar::BOOL)
                    {
                        self.new.named_expressions.insert(copy, "condition".into());
                    }
                    Ok(())
                });
            }
            S::Store { pointer, value } => return self.store(pointer, value, span),
            S::Atomic { pointer, fun, value, result } => {
                return self.atomic(pointer, fun, value, result, span);
            }
            S::WorkGroupUniformLoad { pointer, result } => {
                return self.uniform_load(pointer, result, span);
            }
            S::Call { function, ref arguments, result } => {
                return self.call_through(function, arguments, result, span);
            }
            S::Block(ref old) => S::Block(block(self, old)?),
            S::If { condition, ref accept, ref reject } => S::If {
                condition: self.copy(condition)?,
                accept: block(self, accept)?,
                reject: block(self, reject)?,
            },
            S::Switch { selector, ref cases } => {
                let selector = self.copy(selector)?;
                let case = |&naga::SwitchCase { value, ref body, fall_through }| {
                    Ok(naga::SwitchCase { value, body: block(self, body)?, fall_through })
                };
                S::Switch {
                    selector,
                    cases: cases.iter().map(case).collect::<Result<_, String>>()?,
                }
            }
            S::Loop { ref body, ref continuing, break_if } => {
                let joint =
                    [body, continuing].iter().any(|b| helpers::waits(b, &self.context.waits));
                S::Loop {
                    body: self.nested(|this| {
                        this.count_step(joint, span);
                        this.statements(body)
                    })?,
                    continuing: block(self, continuing)?,
                    break_if: break_if.map(|condition| self.copy(condition)).transpose()?,
                }
            }
            _ => self.unchanged(statement.clone())?,
        };
        self.push(new);
        Ok(())
    }

    fn unchanged(&mut self, mut statement: Statement) -> Result<Statement, String> {
        self.replace(operands::of_statement(&mut statement).ok_or(UNSUPPORTED)?)?;
        Ok(statement)
    }

    fn count_step(&mut self, joint: bool, span: Span) {
        let Context { helpers, instrument, .. } = *self.context;
        let site = self.site(Site { action: Action::Loop, span, ..Site::default() });
        let mut over = self.ask(helpers.step, vec![site]);
        // The library's loops end by themselves, and one more way out would hinder unrolling.
        if instrument.custom {
            if joint {
                over = self.ask(helpers.joint_step, Vec::new());
            }
            self.only_if(over, Block::from_vec(vec![Statement::Break]));
        }
    }
}

const UNSUPPORTED: &str = "it uses textures, ray queries or printing, which kernels cannot";
