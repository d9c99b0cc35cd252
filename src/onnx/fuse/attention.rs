//! Attention that is written as several nodes: `softmax(scale * query @ keyᵀ + mask) @ value`.
//!
//! One launch covers `MatMul`, a `Softmax` over the last axis and `MatMul`, with:
//!
//! - A scale of 10⁻⁶ to 1 on the query, the key or the scores, or on several. The kernel applies it
//!   to the query.
//! - One mask, by `Add` or by `Where` with a number.
//! - The `IsNaN` and `Where` of PyTorch's sdpa.
//! - Reshapes of the batch anywhere, as where heads are merged into it for `torch.bmm`.
//! - A `Transpose` of the result, and the [views of the operands](super::operands).
//!
//! It takes more launches if the weights are also an output, if there are two masks, or if a head
//! is wider than the kernel takes: 256, or 128 on a software driver.

use super::layout::Layout;
use super::lazy::Lazy;
use super::net::{At, Net};
use super::operands::{MOST_MEMBERS, OperandPaths, Operands, Scaling, is_number, may_move};
use super::region::Region;
use crate::Result;
use crate::gpu::Call;
use crate::onnx::graph::{Source, Step};
use crate::onnx::operators::Role;
use crate::onnx::view::Move;
use crate::onnx::{ElementType, Value};
use crate::ops::{AttentionViews, EmptyRows, MaskedFill, Strided, attend, broadcast_shape};

/// What a step does, from the scores to their product with the values.
enum Effect {
    Scale(Scaling),
    Mask(Source),
    /// A `Where` that puts `score` where `mask` is `when`, as `masked_fill` is exported.
    Fill {
        mask: Source,
        when: bool,
        score: Source,
    },
    Softmax {
        axis: i64,
    },
    /// `Where(IsNaN(weights), zero, weights)`, as PyTorch's sdpa is exported.
    ZeroNans {
        zero: Source,
    },
    Reshape,
    /// One of the last two axes, after which the values come on the left.
    Transpose,
    TimesValues(Source),
}

struct FusedAttention {
    query: Source,
    key: Source,
    paths: OperandPaths,
    /// From the scores on. The last is the `TimesValues`.
    path: Vec<(Step, Effect)>,
    /// The reshapes and transposes of the result.
    followers: Vec<Step>,
}

/// Collects the steps of a match, from the scores on.
struct Walk<'a> {
    net: &'a Net<'a>,
    /// In running order.
    members: Vec<At>,
    path: Vec<(Step, Effect)>,
}

impl Walk<'_> {
    fn last(&self) -> At {
        self.members[self.members.len() - 1]
    }

    /// Takes the next step, if `effect` finds one for it and the input that it continues.
    fn take(&mut self, effect: impl FnOnce(&Step, usize) -> Option<Effect>) -> Option<()> {
        let (next, input) = self.net.follower(self.last())?;
        let step = self.net.step(next);
        (step.targets.len() == 1 && self.members.len() < MOST_MEMBERS).then_some(())?;
        self.path.push((step.clone(), effect(step, input)?));
        self.members.push(next);
        Some(())
    }

    fn take_reshapes(&mut self) {
        let reshape =
            |step: &Step, input| (step.is_reshape() && input == 0).then_some(Effect::Reshape);
        while self.take(reshape).is_some() {}
    }

    fn take_nan_guard(&mut self) -> Option<()> {
        let (net, weights) = (self.net, self.net.step(self.last()).targets[0]);
        let [test, choice] = Vec::from_iter(net.readers(weights).take(3))[..] else { return None };
        let step = net.step(choice);
        let [_, zero, kept] = &step.sources[..] else { return None };
        let is_guard = (net.step(test).op, step.op) == ("IsNaN", "Where")
            && net.follower(test) == Some((choice, 0))
            && (zero.constant()?.lone_float(), kept.slot()) == (Some(0.0), Some(weights))
            && !net.is_output(weights);
        is_guard.then(|| {
            self.members.extend([test, choice]);
            self.path.push((step.clone(), Effect::ZeroNans { zero: zero.clone() }));
        })
    }

    /// As far as the product with the values, if it leads there.
    fn reach_values(&mut self) -> Option<()> {
        let net = self.net;
        let scale = |step: &Step, input| {
            let scaling = Scaling::of_input(net, step, input)?;
            scaling.constant().is_none_or(may_move).then_some(Effect::Scale(scaling))
        };
        while self.take(scale).is_some() {}
        self.take_reshapes();
        self.take(|step, input| match (step.op, &step.sources[..], input) {
            ("Add", both, _) => Some(Effect::Mask(both[1 - input].clone())),
            ("Where", [mask, _, score], 1) | ("Where", [mask, score, _], 2) => {
                (is_number(net, score)).then(|| Effect::Fill {
                    mask: mask.clone(),
                    when: input == 2,
                    score: score.clone(),
                })
            }
            _ => None,
        });
        self.take_reshapes();
        self.take(|step, _| match step.operator.role {
            Role::Softmax { axis } => Some(Effect::Softmax { axis }),
            _ => None,
        })?;
        self.take_nan_guard();
        self.take_reshapes();
        let transpose = self.take(|step, _| (step.op == "Transpose").then_some(Effect::Transpose));
        self.take(|step, input| {
            (step.op == "MatMul" && input == usize::from(transpose.is_some()))
                .then(|| Effect::TimesValues(step.sources[1 - input].clone()))
        })
    }
}

pub(super) fn find(net: &mut Net<'_>, at: At) -> Result<()> {
    let ("MatMul", [query, key]) = (net.step(at).op, &net.step(at).sources[..]) else {
        return Ok(());
    };
    let mut walk = Walk { net, members: vec![at], path: Vec::new() };
    if walk.reach_values().is_none() {
        return Ok(());
    }
    let core_len = walk.path.len();
    walk.take_reshapes();
    walk.take(|step, _| (step.op == "Transpose").then_some(Effect::Transpose));
    let (last, Walk { mut members, mut path, .. }) = (walk.last(), walk);
    let followers = path.drain(core_len..).map(|(step, _)| step).collect();
    let others = path.iter().filter_map(|(_, effect)| match effect {
        Effect::Mask(source) | Effect::Fill { mask: source, .. } | Effect::TimesValues(source) => {
            Some(source)
        }
        _ => None,
    });
    let paths = OperandPaths::to(net, &mut members, [query, key].into_iter().chain(others), true);
    let fused = FusedAttention { query: query.clone(), key: key.clone(), paths, path, followers };
    net.fuse(&members, &net.step(last).targets.clone(), move |region| fused.run(region));
    Ok(())
}

/// The operands that have been met, and the batch of what has been computed from them.
struct Batched {
    batch: Vec<usize>,
    /// The query, the key, any mask, and the value.
    views: Vec<Lazy>,
    /// How many of them came before the latest reshape. Each fills the batch as it was then.
    reshaped: usize,
}

impl Batched {
    fn shape(&self, matrix: [usize; 2]) -> Vec<usize> {
        [&self.batch[..], &matrix].concat()
    }

    /// False if it would widen a batch that has been reshaped.
    fn add(&mut self, call: Call<'_>, view: Lazy) -> Result<bool> {
        let batch = broadcast_shape(call, &[("A", &self.batch), ("B", parts_of(&view).0)])?;
        self.views.push(view);
        Ok(std::mem::replace(&mut self.batch, batch) == self.batch || self.reshaped == 0)
    }

    /// Whether `how` is a reshape of the batch alone.
    fn reshape(&mut self, call: Call<'_>, how: &Move, matrix: [usize; 2]) -> Result<bool> {
        let Move::Reshape(shape) = how else { return Ok(false) };
        let Some(batch) = shape.strip_suffix(&matrix) else { return Ok(false) };
        if batch != self.batch {
            for view in &mut self.views[self.reshaped..] {
                *view =
                    view.moved(call, &Move::Expand([&self.batch[..], &parts_of(view).1].concat()))?;
            }
            (self.batch, self.reshaped) = (batch.to_vec(), self.views.len());
        }
        Ok(true)
    }

    /// The views, which all broadcast to the latest batch.
    fn finish(mut self, call: Call<'_>) -> Result<Vec<Strided>> {
        for view in &mut self.views[..self.reshaped] {
            *view =
                view.moved(call, &Move::Reshape([&self.batch[..], &parts_of(view).1].concat()))?;
        }
        self.views.iter().map(|view| view.strided(call)).collect()
    }
}

/// The batch, and the rows and columns, of which a mask may lack some.
fn parts_of(view: &Lazy) -> (&[usize], [usize; 2]) {
    match view.shape() {
        [batch @ .., rows, columns] => (batch, [*rows, *columns]),
        short => (&[], [1, short.iter().product()]),
    }
}

/// The kernel's arguments, as far as the path has been followed.
struct Arguments {
    element: ElementType,
    operands: Batched,
    /// The last two sizes of the latest value, before any transpose.
    matrix: [usize; 2],
    scale: f32,
    fill: MaskedFill,
    empty_rows: EmptyRows,
    is_transposed: bool,
}

impl Arguments {
    /// Whether `step` suits the kernel at this run's shapes.
    fn take_in(
        &mut self,
        operands: &Operands<'_, '_>,
        step: &Step,
        effect: &Effect,
    ) -> Result<bool> {
        let (call, shape) = (operands.region.call, self.operands.shape(self.matrix));
        let rank = shape.len();
        Ok(match effect {
            Effect::Scale(scaling) => {
                let factor = scaling.factor(operands, self.element, rank);
                factor.filter(|&own| may_move(own)).map(|own| self.scale *= own).is_some()
            }
            Effect::Mask(source) => {
                let mask = operands.get(source)?;
                mask.element == self.element && self.operands.add(call, mask)?
            }
            Effect::Fill { mask, when, score } => {
                let Some(score) = operands.number(score, self.element, rank) else {
                    return Ok(false);
                };
                self.fill = MaskedFill { when: *when, score };
                let mask = operands.get(mask)?;
                mask.element == ElementType::Bool && self.operands.add(call, mask)?
            }
            &Effect::Softmax { axis } => [-1, rank as i64 - 1].contains(&axis),
            Effect::ZeroNans { zero } => {
                self.empty_rows = EmptyRows::ZeroLikeNanRows;
                operands.number(zero, self.element, rank).is_some()
            }
            Effect::Reshape => match operands.moves(step, &shape)? {
                Some(moves) => self.operands.reshape(call, &moves[0], self.matrix)?,
                None => false,
            },
            Effect::Transpose => {
                self.is_transposed = true;
                let moves = operands.moves(step, &shape)?;
                matches!((moves.as_deref(), Move::transposing(rank)),
                    (Some([Move::Permute(order)]), Move::Permute(swap)) if *order == swap)
            }
            Effect::TimesValues(source) => {
                let value = operands.get(source)?;
                if value.element != self.element || value.shape().len() < 2 {
                    return Ok(false);
                }
                let value = if self.is_transposed { value.transposed(call)? } else { value };
                self.matrix[1] = parts_of(&value).1[1];
                self.operands.add(call, value)?
            }
        })
    }
}

impl FusedAttention {
    fn run(&self, region: &mut Region<'_>) -> Result<Option<Vec<Value>>> {
        let call = Call::new("Attention", region.call.gpu);
        let operands = self.paths.follow(region)?;
        let (query, key) = (operands.scaled(&self.query)?, operands.scaled(&self.key)?);
        let (&[.., rows, _], &[.., _, keys]) = (query.shape(), key.shape()) else {
            return Ok(None);
        };
        let mut own = Arguments {
            element: query.element,
            operands: Batched { batch: Vec::new(), views: Vec::new(), reshaped: 0 },
            matrix: [rows, keys],
            scale: query.scale * key.scale,
            fill: MaskedFill::default(),
            empty_rows: EmptyRows::Nan,
            is_transposed: false,
        };
        own.operands.add(call, query)?;
        own.operands.add(call, key.transposed(call)?)?;
        let mut made = 0;
        for (step, effect) in &self.path {
            if !own.take_in(&operands, step, effect)? {
                return Ok(None);
            }
            made = step.targets[0];
        }
        if key.element != own.element || !may_move(own.scale) {
            return Ok(None);
        }

        let (mut layout, mut rest) =
            (Layout::of(own.operands.shape(own.matrix)), &self.followers[..]);
        call.element_count(layout.shape())?;
        if own.is_transposed {
            layout.take_in(&Move::transposing(layout.shape().len()));
        }
        while let [step, later @ ..] = rest
            && let Some(moves) = operands.moves(step, layout.shape())?
        {
            // Heads that leave the batch may then be transposed.
            if !own.is_transposed && own.operands.reshape(call, &moves[0], own.matrix)? {
                layout = Layout::of(own.operands.shape(own.matrix));
            } else if !layout.take_in(&moves[0]) {
                break;
            }
            (made, rest) = (step.targets[0], later);
        }

        let Arguments { element, scale, fill, empty_rows, .. } = own;
        let [query, key, mask @ .., value] = &own.operands.finish(call)?[..] else {
            return Ok(None);
        };
        let (mask, order) = (mask.first(), layout.order());
        let views = AttentionViews {
            query,
            key,
            value,
            mask,
            fill,
            scale,
            causal: false,
            empty_rows,
            order,
        };
        let result = attend(call, views)?.reshape(layout.shape())?;
        operands.finish(made, Value::on_device(element, result), rest)
    }
}
