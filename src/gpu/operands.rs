//! The operands of naga's expressions and statements, for the passes that copy a function.

use naga::{Expression, Handle, Statement};

/// `None` for an expression that has no place in a compute kernel on buffers.
pub(super) fn of_expression(expression: &mut Expression) -> Option<Vec<&mut Handle<Expression>>> {
    use Expression as E;
    Some(match expression {
        E::Compose { components, .. } => components.iter_mut().collect(),
        E::AccessIndex { base: a, .. }
        | E::Splat { value: a, .. }
        | E::Swizzle { vector: a, .. }
        | E::Load { pointer: a }
        | E::Unary { expr: a, .. }
        | E::Derivative { expr: a, .. }
        | E::Relational { argument: a, .. }
        | E::As { expr: a, .. }
        | E::Bitcast { expr: a, .. }
        | E::ArrayLength(a) => vec![a],
        E::Access { base: a, index: b } | E::Binary { left: a, right: b, .. } => vec![a, b],
        E::Select { condition: a, accept: b, reject: c }
        | E::CooperativeMultiplyAdd { a, b, c } => vec![a, b, c],
        E::Math { arg, arg1, arg2, arg3, .. } => {
            [arg].into_iter().chain(arg1).chain(arg2).chain(arg3).collect()
        }
        E::CooperativeLoad { data, .. } => vec![&mut data.pointer, &mut data.stride],
        E::CallResult(_)
        | E::AtomicResult { .. }
        | E::WorkGroupUniformLoadResult { .. }
        | E::SubgroupBallotResult
        | E::SubgroupOperationResult { .. } => Vec::new(),
        other if other.needs_pre_emit() => Vec::new(),
        _ => return None,
    })
}

/// The same, for a statement that holds no block.
pub(super) fn of_statement(statement: &mut Statement) -> Option<Vec<&mut Handle<Expression>>> {
    use {Statement as S, naga::GatherMode as Mode};
    Some(match statement {
        S::Break | S::Continue | S::Kill | S::ControlBarrier(_) | S::MemoryBarrier(_) => Vec::new(),
        S::Return { value } => value.iter_mut().collect(),
        S::Call { arguments, result, .. } => arguments.iter_mut().chain(result).collect(),
        S::Atomic { pointer, fun, value, result } => {
            let compared = match fun {
                naga::AtomicFunction::Exchange { compare } => compare.as_mut(),
                _ => None,
            };
            [pointer, value].into_iter().chain(compared).chain(result).collect()
        }
        S::SubgroupBallot { result, predicate } => predicate.iter_mut().chain([result]).collect(),
        S::SubgroupGather { mode, argument, result } => match mode {
            Mode::BroadcastFirst | Mode::QuadSwap(_) => vec![argument, result],
            Mode::Broadcast(lane)
            | Mode::Shuffle(lane)
            | Mode::ShuffleDown(lane)
            | Mode::ShuffleUp(lane)
            | Mode::ShuffleXor(lane)
            | Mode::QuadBroadcast(lane) => vec![lane, argument, result],
        },
        S::Store { pointer: a, value: b }
        | S::WorkGroupUniformLoad { pointer: a, result: b }
        | S::SubgroupBallotFindBit { argument: a, result: b, .. }
        | S::SubgroupCollectiveOperation { argument: a, result: b, .. } => vec![a, b],
        S::CooperativeStore { target, data } => vec![target, &mut data.pointer, &mut data.stride],
        _ => return None,
    })
}
