//! Integers past the device's 32 bits, which are called wide.
//!
//! A value that has any stays on the host, at any size, and a step that reads one as data comes
//! here. In an exact run, which follows an overflow, so does all arithmetic that could make one.

use std::collections::BTreeSet;

use super::element::Numbers;
use super::errors::within;
use super::host::{self, MOST_WIDE};
use super::inputs::Inputs;
use super::operators::{ANY, Operator, Role};
use super::{ElementType, Value};
use crate::gpu::Call;
use crate::ops::Unary;
use crate::{Error, Result};

/// How an operator handles integers past 32 bits.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wide {
    /// It never computes with them, or cannot.
    Never,
    /// It can run on the host. Its first `data` inputs are then fetched there.
    OnHost { data: usize },
    /// Like `OnHost`, and its results may pass 32 bits even if its inputs do not.
    Growing { data: usize },
    /// It only orders and moves the elements of these inputs, so their ranks can stand in on the
    /// device. With `gives_values`, its first output is made of them.
    Ranked { data: &'static [usize], gives_values: bool },
}

const COMPARISONS: &[&str] = &["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"];

impl Wide {
    /// The handling of `op`, unless its operator sets its own.
    pub fn common(op: &str) -> Self {
        match op {
            "Add" | "Sub" | "Mul" | "Div" | "Pow" | "Sum" | "Mean" | "Abs" | "Neg" | "Einsum" => {
                Self::Growing { data: ANY }
            }
            "Cast" | "CastLike" | "CumSum" | "ReduceSum" | "ReduceProd" | "ReduceMean"
            | "ReduceL1" | "ReduceSumSquare" => Self::Growing { data: 1 },
            "Mod" | "Max" | "Min" | "Sign" | "Relu" | "Clip" | "Where" | "Concat" | "Gather"
            | "OneHot" => Self::OnHost { data: ANY },
            _ if COMPARISONS.contains(&op) => Self::OnHost { data: ANY },
            "ReduceMax" | "ReduceMin" | "Tile" => Self::OnHost { data: 1 },
            "Pad" => Self::Ranked { data: &[0, 2], gives_values: true },
            "Trilu" | "GatherElements" | "GatherND" | "TopK" | "DepthToSpace" | "SpaceToDepth" => {
                Self::Ranked { data: &[0], gives_values: true }
            }
            "ArgMax" | "ArgMin" | "NonZero" => Self::Ranked { data: &[0], gives_values: false },
            _ => Self::Never,
        }
    }
}

/// Runs `operator`, on the host or on ranks if it must. Tells the run if the device may overflow.
pub(super) fn run(operator: &Operator, inputs: &Inputs<'_>) -> Result<Vec<Value>> {
    let (Inputs { call, run, own, .. }, is_wide) =
        (*inputs, |value: &Option<&Value>| value.is_some_and(Value::is_wide));
    let results = match operator.wide {
        Wide::OnHost { data } | Wide::Growing { data } if own.iter().take(data).any(is_wide) => {
            match with_narrow_bounds(call, own)? {
                Some(narrow) => return run_with(operator, inputs, &narrow),
                None => on_host(operator, inputs, data),
            }
        }
        Wide::Growing { data } if may_overflow(operator, inputs) => {
            // The device's floats would make another integer of a power that is not whole.
            let is_real_power = call.op == "Pow" && inputs.value(1)?.element_type().is_float();
            if !(run.is_exact || is_real_power) {
                let results = operator.run(inputs)?;
                run.may_overflow.set(run.may_overflow.get() || results[0].device().is_some());
                return Ok(results);
            }
            on_host(operator, inputs, data)
        }
        Wide::Ranked { data, gives_values }
            if data.iter().filter_map(|&at| own.get(at)).any(is_wide) =>
        {
            by_rank(operator, inputs, data, gives_values)
        }
        _ => return operator.run(inputs),
    };
    let placed = |value: Value| value.placed_for_run(call);
    results.map_err(explained)?.into_iter().map(placed).collect()
}

fn explained(error: Error) -> Error {
    match error {
        Error::TooLarge { .. } => within(
            format_args!("with integers past 32 bits, a value has a limit of {MOST_WIDE} elements"),
            error,
        ),
        other => other,
    }
}

/// Whether a step that is [`Wide::Growing`] may fail on the device, and not on the host.
fn may_overflow(operator: &Operator, inputs: &Inputs<'_>) -> bool {
    let element = |index| inputs.optional(index).map(Value::element_type);
    let Some(first) = element(0) else { return false };
    match (inputs.call.op, &operator.role) {
        (_, Role::Cast(to)) => first.is_float() && *to == ElementType::I64,
        _ if first.is_float() => {
            inputs.call.op == "CastLike" && element(1) == Some(ElementType::I64)
        }
        ("CastLike", _) => false,
        // A part of a sum may overflow where the whole does not.
        (_, Role::Reduce(_)) | ("Einsum", _) => true,
        ("Pow", _) if element(1).is_some_and(ElementType::is_float) => true,
        ("Div", _) => {
            let divisors =
                inputs.optional(1).filter(|value| value.len() == 1).and_then(Value::host);
            first == ElementType::I64
                && !matches!(divisors, Some(Numbers::Integers(one)) if one[0] != -1)
        }
        _ => first == ElementType::I64,
    }
}

fn run_with(operator: &Operator, inputs: &Inputs<'_>, own: &[Option<Value>]) -> Result<Vec<Value>> {
    let own: Vec<_> = own.iter().map(Option::as_ref).collect();
    operator.run(&Inputs { own: &own, ..*inputs })
}

/// Operands that give the same result and fit the device, if the wide ones are bounds that no
/// element there can reach.
fn with_narrow_bounds(
    call: Call<'_>,
    own: &[Option<&Value>],
) -> Result<Option<Vec<Option<Value>>>> {
    let is_test = COMPARISONS.contains(&call.op);
    let data = if call.op == "Clip" { &own[..1] } else { own };
    if !data.iter().flatten().any(|value| value.device().is_some()) {
        return Ok(None);
    }
    let mut narrow = Vec::new();
    for (index, &value) in own.iter().enumerate() {
        let Some(bound) = value.filter(|value| value.is_wide()) else {
            narrow.push(value.cloned());
            continue;
        };
        let Some(Numbers::Integers(numbers)) = bound.host() else { return Ok(None) };
        let stand_in = match (call.op, index, &numbers[..]) {
            (_, _, [far]) if is_test => 2 * far.signum(),
            ("Min", _, [far]) | ("Clip", 2, [far]) if *far > 0 => i32::MAX.into(),
            ("Max", _, [far]) | ("Clip", 1, [far]) if *far < 0 => i32::MIN.into(),
            _ => return Ok(None),
        };
        narrow.push(Some(Value::of_integers(bound.element_type(), bound.shape(), vec![stand_in])));
    }
    // Even the extremes of `i32` must compare unequal.
    for value in narrow.iter_mut().flatten().filter(|value| is_test && value.device().is_some()) {
        *value = value.like(Unary::Sign.apply(call.op, &value.tensor(call)?)?);
    }
    Ok(Some(narrow))
}

/// Calls `work` with host copies of `values`, under the limit for wide values. If one is past that
/// limit, all stay where they are.
pub(super) fn with_host_copies<T>(
    inputs: &Inputs<'_>,
    values: &[&Value],
    work: impl FnOnce(Vec<Value>) -> Result<T>,
) -> Result<T> {
    let Inputs { call, run, .. } = *inputs;
    if values.iter().any(|value| value.len() > MOST_WIDE) {
        return work(values.iter().map(|&value| value.clone()).collect());
    }
    let fetched = values.iter().filter(|value| value.device().is_some());
    let _charge = run.ledger.charge(call, fetched.map(|value| 8 * value.len()).sum())?;
    let values = values.iter().map(|value| value.fetched(call)).collect::<Result<_>>()?;
    host::with_wide_limit(|| work(values))
}

fn on_host(operator: &Operator, inputs: &Inputs<'_>, data: usize) -> Result<Vec<Value>> {
    let mut own: Vec<_> = inputs.own.iter().map(|value| value.cloned()).collect();
    let values: Vec<_> = inputs.own.iter().take(data).flatten().copied().collect();
    with_host_copies(inputs, &values, |fetched| {
        own.iter_mut().flatten().zip(fetched).for_each(|(value, fetched)| *value = fetched);
        run_with(operator, inputs, &own)
    })
}

fn by_rank(
    operator: &Operator,
    inputs: &Inputs<'_>,
    data: &[usize],
    gives_values: bool,
) -> Result<Vec<Value>> {
    let call = inputs.call;
    let integers = |value: &Value| match value.len() {
        len if len > MOST_WIDE => Err(call.too_large(format!("this one has {len}"))),
        _ => inputs.integers_of(value),
    };
    let given: Vec<_> = data.iter().filter_map(|&at| Some((at, inputs.optional(at)?))).collect();
    let numbers = given.iter().map(|(_, value)| integers(value)).collect::<Result<Vec<_>>>()?;
    // Zero keeps its value, for the operators that write it or look for it.
    let sorted = Vec::from_iter(BTreeSet::from_iter(numbers.iter().flatten().copied().chain([0])));
    let place = |number: i64| sorted.partition_point(|&other| other < number) as i64;
    let (mut own, zero) = (Vec::from_iter(inputs.own.iter().map(|value| value.cloned())), place(0));
    for ((at, value), numbers) in given.into_iter().zip(numbers) {
        let ranks = numbers.into_iter().map(|number| place(number) - zero).collect();
        own[at] = Some(Value::of_integers(value.element_type(), value.shape(), ranks));
    }
    let mut results = run_with(operator, inputs, &own)?;
    if gives_values {
        let (ranks, number) =
            (&results[0], |rank: i64| sorted.get((rank + zero) as usize).copied());
        results[0] = Value::checked(
            call,
            ElementType::I64,
            ranks.shape(),
            integers(ranks)?.into_iter().map(number),
        )?;
    }
    Ok(results)
}
