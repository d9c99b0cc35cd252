//! What goes around each load, store and atomic.

use naga::{AddressSpace, ArraySize, AtomicFunction, BinaryOperator, Block, Expression};
use naga::{Function, Handle, Span, Statement, TypeInner};

use super::poison::POISON;
use super::report::{Action, Site};
use super::rewrite::{Rewriter, Value};

/// A value with more parts than this is not searched for poison.
const MOST_PARTS: u32 = 64;

/// One index that may be out of range.
#[derive(Clone, Copy)]
pub(super) struct Bound {
    /// The old expression that is indexed.
    base: Value,
    signed: bool,
    /// This and the next two are new expressions.
    index: Value,
    length: Value,
    inside: Value,
}

impl Rewriter<'_, '_> {
    /// Evaluates the old expression `old` here.
    pub fn evaluate(&mut self, old: Value) -> Result<Value, String> {
        match self.old.expressions[old] {
            Expression::Access { base, index } => {
                let signed = self.type_of(index).scalar_kind() == Some(naga::ScalarKind::Sint);
                let mut index = self.copy(index)?;
                if signed {
                    index = self.emit(Expression::As { expr: index, target: naga::Scalar::U32 });
                }
                self.index(old, base, index, signed)
            }
            // naga has checked a constant index against every length that it knows.
            Expression::AccessIndex { base, index } if self.has_late_length(base) => {
                let index = self.word(index);
                self.index(old, base, index, false)
            }
            Expression::ArrayLength(array) => self.length(array),
            Expression::Load { pointer } => self.load(old, pointer),
            ref other => {
                if let Expression::AccessIndex { base, .. } = *other {
                    self.bounds.insert(old, self.bounds_of(base));
                }
                let expression = self.with_new_operands(old)?;
                Ok(self.emit(expression))
            }
        }
    }

    fn bounds_of(&self, pointer: Value) -> Vec<Bound> {
        self.bounds.get(&pointer).cloned().unwrap_or_default()
    }

    /// The type of `old`, or of what it points to.
    fn pointee(&self, old: Value) -> TypeInner {
        let (inner, types) = (self.type_of(old), &self.context.old.types);
        inner.pointer_base_type().map_or(inner.clone(), |base| base.inner_with(types).clone())
    }

    fn has_late_length(&self, array: Value) -> bool {
        matches!(
            self.pointee(array),
            TypeInner::Array { size: ArraySize::Dynamic | ArraySize::Pending(_), .. }
        )
    }

    fn length(&mut self, base: Value) -> Result<Value, String> {
        Ok(match self.pointee(base) {
            TypeInner::Array { size: ArraySize::Dynamic, .. } => {
                // wgpu cannot bind nothing, so an empty tensor's placeholder has one element.
                if self.context.instrument.empty.contains(&self.root_name(base)) {
                    return Ok(self.word(0));
                }
                let array = self.copy(base)?;
                self.emit(Expression::ArrayLength(array))
            }
            TypeInner::Array { size: ArraySize::Pending(length), .. } => {
                let expr = self.declare(Expression::Override(length));
                self.emit(Expression::As { expr, target: naga::Scalar::U32 })
            }
            other => self.word(other.components().ok_or("it indexes an array of bindings")?),
        })
    }

    fn binary(&mut self, op: BinaryOperator, left: Value, right: Value) -> Value {
        self.emit(Expression::Binary { op, left, right })
    }

    fn index(
        &mut self,
        old: Value,
        base: Value,
        index: Value,
        signed: bool,
    ) -> Result<Value, String> {
        let length = self.length(base)?;
        let inside = self.binary(BinaryOperator::Less, index, length);
        let mut bounds = self.bounds_of(base);
        bounds.push(Bound { base, signed, index, length, inside });
        let (base, mut index) = (self.copy(base)?, index);
        if self.context.instrument.custom {
            let reject = self.word(0);
            index = self.emit(Expression::Select { condition: inside, accept: index, reject });
        }
        let element = self.emit(Expression::Access { base, index });
        if self.type_of(old).pointer_space().is_some() {
            // Making a pointer touches nothing. It is checked where it is used.
            self.bounds.insert(old, bounds);
            return Ok(element);
        }
        self.check(&bounds, Action::Read, self.old.expressions.get_span(old));
        Ok(self.zero_unless_inside(old, element, &bounds))
    }

    /// The name of the variable that `old` is part of.
    fn root_name(&self, old: Value) -> String {
        match self.old.expressions[old] {
            Expression::Access { base, .. } | Expression::AccessIndex { base, .. } => {
                self.root_name(base)
            }
            _ => self.path(old),
        }
    }

    /// How the shader's author would call `old`, such as `tile[_].rows`.
    fn path(&self, old: Value) -> String {
        let (module, function) = (self.context.old, self.old);
        let alias = function.named_expressions.get(&old).cloned();
        let name = match function.expressions[old] {
            Expression::GlobalVariable(global) => module.global_variables[global].name.clone(),
            Expression::LocalVariable(local) => function.local_variables[local].name.clone(),
            Expression::Constant(constant) => module.constants[constant].name.clone(),
            Expression::FunctionArgument(index) => function.arguments[index as usize].name.clone(),
            _ if alias.is_some() && self.type_of(old).pointer_space().is_none() => None,
            Expression::Load { pointer } => Some(self.path(pointer)),
            Expression::Access { base, .. } => Some(format!("{}[_]", self.path(base))),
            Expression::AccessIndex { base, index } => Some(match self.pointee(base) {
                TypeInner::Struct { members, .. } => {
                    let member = members[index as usize].name.as_deref().unwrap_or("_");
                    format!("{}.{member}", self.path(base))
                }
                _ => format!("{}[{index}]", self.path(base)),
            }),
            _ => None,
        };
        name.or(alias).unwrap_or_else(|| "(an unnamed value)".into())
    }

    fn check(&mut self, bounds: &[Bound], action: Action, span: Span) {
        for &Bound { base, signed, index, length, .. } in bounds {
            if self.context.instrument.check {
                let (name, root) = (self.path(base), self.root_name(base));
                let site = self.site(Site { action, name, root, signed, span });
                self.call(self.context.helpers.indexed, vec![site, index, length]);
            }
        }
    }

    fn all_inside(&mut self, bounds: &[Bound]) -> Option<Value> {
        let insides = bounds.iter().map(|bound| bound.inside);
        insides.reduce(|a, b| self.binary(BinaryOperator::And, a, b))
    }

    fn zero_unless_inside(&mut self, old: Value, value: Value, bounds: &[Bound]) -> Value {
        let shape = self.type_of(old).vector_size_and_scalar();
        let zero = shape.and_then(|(size, scalar)| Some((size, naga::Literal::zero(scalar)?)));
        let Some((size, zero)) = zero.filter(|_| self.context.instrument.custom) else {
            return value;
        };
        let Some(condition) = self.all_inside(bounds) else { return value };
        let mut reject = self.declare(Expression::Literal(zero));
        if let Some(size) = size {
            reject = self.emit(Expression::Splat { size, value: reject });
        }
        self.emit(Expression::Select { condition, accept: value, reject })
    }

    /// Whether any word of the new `value`, of type `inner`, is the poison.
    fn is_poison(&mut self, value: Value, inner: &TypeInner) -> Option<Value> {
        let Some((size, scalar)) = inner.vector_size_and_scalar() else {
            let types = &self.context.old.types;
            let parts = inner.components().filter(|&parts| parts <= MOST_PARTS)?;
            let part = |index: u32| {
                let inner = inner.component_type(index as usize)?;
                let part = self.emit(Expression::AccessIndex { base: value, index });
                self.is_poison(part, inner.inner_with(types))
            };
            let found: Vec<_> = (0..parts).filter_map(part).collect();
            return found.into_iter().reduce(|a, b| self.binary(BinaryOperator::InclusiveOr, a, b));
        };
        if scalar.width != 4 {
            return None;
        }
        let ty = self.context.helpers.words[size.map_or(0, |size| size as usize - 1)];
        let bits = self.emit(Expression::Bitcast { expr: value, ty });
        let poison = self.word(POISON);
        let Some(size) = size else {
            return Some(self.binary(BinaryOperator::Equal, bits, poison));
        };
        let poison = self.emit(Expression::Splat { size, value: poison });
        let argument = self.binary(BinaryOperator::Equal, bits, poison);
        Some(self.emit(Expression::Relational { fun: naga::RelationalFunction::Any, argument }))
    }

    /// Whether the memory behind `pointer` starts as poison.
    fn is_poisoned(&self, pointer: Value) -> bool {
        let how = self.context.instrument;
        how.check
            && match self.type_of(pointer).pointer_space() {
                Some(AddressSpace::Storage { .. }) => true,
                Some(AddressSpace::WorkGroup) => !how.custom,
                _ => false,
            }
    }

    /// Notes it if the new `value`, which came from `pointer`, was never written.
    fn note_loaded(&mut self, pointer: Value, value: Value, inner: &TypeInner, span: Span) {
        if !self.is_poisoned(pointer) || self.context.instrument.moves_only {
            return;
        }
        let Some(poison) = self.is_poison(value, inner) else { return };
        let (array, index) = match (self.bounds_of(pointer).first(), &self.old.expressions[pointer])
        {
            (Some(bound), _) => (bound.base, bound.index),
            (None, &Expression::AccessIndex { base, index }) => (base, self.word(index)),
            (None, _) => (pointer, self.word(0)),
        };
        let (name, root) = (self.path(array), self.root_name(array));
        let site = self.site(Site { action: Action::Read, name, root, signed: false, span });
        self.call(self.context.helpers.loaded, vec![site, index, poison]);
    }

    /// Notes it if `value` is data that looks like poison, and returns its copy.
    fn note_stored(&mut self, pointer: Value, value: Value) -> Result<Value, String> {
        let copy = self.copy(value)?;
        if self.is_poisoned(pointer)
            && let Some(poison) = self.is_poison(copy, self.type_of(value))
        {
            self.call(self.context.helpers.stored, vec![poison]);
        }
        Ok(copy)
    }

    fn load(&mut self, old: Value, pointer: Value) -> Result<Value, String> {
        let (bounds, span) = (self.bounds_of(pointer), self.old.expressions.get_span(old));
        self.check(&bounds, Action::Read, span);
        let load = self.with_new_operands(old)?;
        let value = self.emit(load);
        self.note_loaded(pointer, value, self.type_of(old), span);
        Ok(self.zero_unless_inside(old, value, &bounds))
    }

    pub fn uniform_load(&mut self, old: Value, result: Value, span: Span) -> Result<(), String> {
        self.check(&self.bounds_of(old), Action::Read, span);
        let (pointer, inner) = (self.copy(old)?, self.type_of(result));
        let result = self.copy(result)?;
        self.push(Statement::WorkGroupUniformLoad { pointer, result });
        self.note_loaded(old, result, inner, span);
        Ok(())
    }

    /// Runs what `write` writes only if `pointer` is in range.
    fn guarded(
        &mut self,
        pointer: Value,
        span: Span,
        write: impl FnOnce(&mut Self) -> Result<(), String>,
    ) -> Result<(), String> {
        let bounds = self.bounds_of(pointer);
        self.check(&bounds, Action::Write, span);
        let Some(inside) = self.all_inside(&bounds) else { return write(self) };
        self.nested(write).map(|block| self.only_if(inside, block))
    }

    pub fn store(&mut self, old: Value, value: Value, span: Span) -> Result<(), String> {
        let (pointer, value) = (self.copy(old)?, self.note_stored(old, value)?);
        self.guarded(old, span, |this| {
            this.push(Statement::Store { pointer, value });
            Ok(())
        })
    }

    pub fn atomic(
        &mut self,
        old: Value,
        mut fun: AtomicFunction,
        old_value: Value,
        old_result: Option<Value>,
        span: Span,
    ) -> Result<(), String> {
        let (pointer, value) = (self.copy(old)?, self.note_stored(old, old_value)?);
        let overwrites = matches!(fun, AtomicFunction::Exchange { compare: None });
        if let AtomicFunction::Exchange { compare: Some(compare) } = &mut fun {
            *compare = self.copy(*compare)?;
        }
        let result = old_result.map(|result| &self.old.expressions[result]);
        let Some(&Expression::AtomicResult { ty, comparison }) = result else {
            return self.guarded(old, span, |this| {
                this.push(Statement::Atomic { pointer, fun, value, result: None });
                Ok(())
            });
        };
        // The result has to outlive the branch.
        let kept = self.variable(ty, AddressSpace::Function);
        // In HLSL, a scalar's `ZeroValue` clashes with that of any alias of its type.
        let literal = self.context.old.types[ty].inner.scalar().and_then(naga::Literal::zero);
        let zero = self.declare(literal.map_or(Expression::ZeroValue(ty), Expression::Literal));
        self.push(Statement::Store { pointer: kept, value: zero });
        self.guarded(old, span, |this| {
            let result = this.declare(Expression::AtomicResult { ty, comparison });
            this.push(Statement::Atomic { pointer, fun, value, result: Some(result) });
            this.push(Statement::Store { pointer: kept, value: result });
            if !overwrites {
                this.note_loaded(old, result, &this.context.old.types[ty].inner, span);
            }
            Ok(())
        })?;
        let result = self.emit(Expression::Load { pointer: kept });
        self.copies.extend(old_result.map(|old| (old, result)));
        Ok(())
    }

    /// A call may hold a barrier, so it cannot be skipped. It gets a copy of the element instead,
    /// which goes back only if the pointer is in range. Such pointers reach only the invocation's
    /// own memory. Parts at a constant place are copied too: naga cannot pass them in SPIR-V.
    pub fn call_through(
        &mut self,
        function: Handle<Function>,
        old_arguments: &[Value],
        result: Option<Value>,
        span: Span,
    ) -> Result<(), String> {
        let (module, mut arguments, mut lent) = (self.context.old, Vec::new(), Vec::new());
        for (&old, declared) in old_arguments.iter().zip(&module.functions[function].arguments) {
            let (mut argument, bounds) = (self.copy(old)?, self.bounds_of(old));
            self.check(&bounds, Action::Pass, span);
            let inside = self.all_inside(&bounds);
            if let Expression::Access { .. } | Expression::AccessIndex { .. } =
                self.old.expressions[old]
                && let TypeInner::Pointer { base, space } = module.types[declared.ty].inner
            {
                let (pointer, copy) = (argument, self.variable(base, space));
                let value = self.emit(Expression::Load { pointer });
                self.push(Statement::Store { pointer: copy, value });
                lent.push((inside, pointer, copy));
                argument = copy;
            }
            arguments.push(argument);
        }
        let result = result.map(|result| self.copy(result)).transpose()?;
        let function = self.context.functions[&function];
        self.push(Statement::Call { function, arguments, result });
        for (inside, pointer, copy) in lent {
            let value = self.emit(Expression::Load { pointer: copy });
            let store = Statement::Store { pointer, value };
            match inside {
                Some(inside) => self.only_if(inside, Block::from_vec(vec![store])),
                None => self.push(store),
            }
        }
        Ok(())
    }
}
