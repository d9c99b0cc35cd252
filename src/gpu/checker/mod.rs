//! The checker: instrumenting kernels through naga's IR, and reading what they find.
//! [`GpuOptions::check`](crate::GpuOptions::check) says what it finds and misses.
//!
//! Every index is compared with its length. An invocation keeps its first finding in private
//! variables, and publishes it once, at its end. A load gains no branch, so unrolled kernels still
//! compile.
//!
//! Every fresh or recycled buffer is filled with a NaN, the *poison*, and so is the workgroup
//! memory of the library's kernels. Loading those bits is a finding. Data may have the same bits:
//! once an upload or a kernel puts them in a tensor, that tensor is exempt.

mod access;
mod helpers;
mod poison;
mod report;
mod rewrite;

use naga::{Expression, Module, Span, Statement};

pub(super) use helpers::CUSTOM_STATUS;
use helpers::Helpers;
pub(super) use poison::Provenance;
pub(super) use report::{BoundStorage, Checker};
use rewrite::{Context, Rewriter};

use super::limits::HARD_LOOP_STEPS;
use super::source::Source;

/// What to put into a kernel.
#[derive(Clone, Copy)]
pub(super) struct Instrument<'a> {
    /// Report accesses out of range, and reads of what was never written.
    pub check: bool,
    /// The kernel only moves words, written or not.
    pub moves_only: bool,
    /// The kernel is a user's. Its stray reads give zero and its loops end at the limit, and its
    /// workgroup memory starts as zeros, as WGSL promises.
    pub custom: bool,
    pub loop_limit: u32,
    /// The bindings that stand for empty tensors, by name.
    pub empty: &'a [String],
    /// Four more bytes of workgroup memory fit.
    pub has_spare_memory: bool,
}

impl Instrument<'_> {
    /// The checker, for one of the library's kernels.
    pub fn library(moves_only: bool) -> Self {
        let loop_limit = HARD_LOOP_STEPS as u32;
        Self {
            check: true,
            moves_only,
            custom: false,
            loop_limit,
            empty: &[],
            has_spare_memory: false,
        }
    }

    /// Instruments `source`, which `plain` is parsed from, and keeps only its entry point `entry`.
    pub fn apply(
        self,
        kernel: &str,
        source: &Source,
        plain: &Module,
        entry: usize,
    ) -> Result<(Module, Checker), String> {
        let whole = source.followed_by(&helpers::source(self, &source.text, plain, entry)?);
        let old = whole.parse()?;
        let info = whole.validate(&old)?;

        let mut new = old.clone();
        new.functions.clear();
        // A function has to come before its callers.
        let helpers = Helpers::move_into(&old, &mut new)?;
        let mut context = Context {
            instrument: self,
            old: &old,
            helpers,
            waits: helpers::waiting_functions(&old),
            functions: Default::default(),
            globals: &mut new.global_variables,
            sites: Vec::new(),
        };
        for (handle, function) in old.functions.iter().filter(|(_, f)| !Helpers::includes(f)) {
            let function = Rewriter::rewrite(&mut context, function, &info[handle])?;
            context.functions.insert(handle, new.functions.append(function, Span::UNDEFINED));
        }
        let mut entry_point = new.entry_points.swap_remove(entry);
        let entry_info = info.get_entry_point(entry);
        let body = Rewriter::rewrite(&mut context, &old.entry_points[entry].function, entry_info)?;
        let sites = context.sites;
        entry_point.function = wrap(&mut new, body, helpers);
        new.entry_points = vec![entry_point];

        let checker = Checker {
            kernel: kernel.to_owned(),
            source: source.clone(),
            sites,
            custom: self.custom,
            moves_only: self.moves_only,
            loop_limit: self.loop_limit,
        };
        Ok((new, checker))
    }
}

/// An entry point that calls `body` between the helpers that begin and end an invocation, so that
/// the end is reached however `body` returns.
fn wrap(module: &mut Module, mut body: naga::Function, helpers: Helpers) -> naga::Function {
    const NOWHERE: Span = Span::UNDEFINED;
    let lane = Some(naga::Binding::BuiltIn(naga::BuiltIn::LocalInvocationIndex));
    let mut main = naga::Function { arguments: body.arguments.clone(), ..Default::default() };
    main.name = body.name.replace("inbounds_kernel".into());
    body.arguments.iter_mut().for_each(|argument| argument.binding = None);
    let arguments: Vec<_> = (0..body.arguments.len() as u32)
        .map(|index| main.expressions.append(Expression::FunctionArgument(index), NOWHERE))
        .collect();

    // A builtin may be declared only once, as an argument or as a member of one.
    let declared = main.arguments.iter().zip(&arguments).find_map(|(argument, &base)| {
        let naga::TypeInner::Struct { members, .. } = &module.types[argument.ty].inner else {
            return (argument.binding == lane).then_some(base);
        };
        let index = members.iter().position(|member| member.binding == lane)? as u32;
        let member = main.expressions.append(Expression::AccessIndex { base, index }, NOWHERE);
        main.body.push(Statement::Emit(naga::Range::new_from_bounds(member, member)), NOWHERE);
        Some(member)
    });
    let lane = declared.unwrap_or_else(|| {
        let ty = helpers.words[0];
        main.arguments.push(naga::FunctionArgument { name: None, ty, binding: lane });
        main.expressions.append(Expression::FunctionArgument(arguments.len() as u32), NOWHERE)
    });

    let body = module.functions.append(body, NOWHERE);
    for (function, arguments) in
        [(helpers.begin, vec![lane]), (body, arguments), (helpers.end, Vec::new())]
    {
        main.body.push(Statement::Call { function, arguments, result: None }, NOWHERE);
    }
    main.body.push(Statement::Return { value: None }, NOWHERE);
    main
}
