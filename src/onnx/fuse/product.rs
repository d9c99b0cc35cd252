//! A `MatMul` or a `Gemm`, with the [views before it](super::operands) and what follows it.
//!
//! Its kernel computes `activation((scale * sum + bias) * gain + residual)`. So it covers, in this
//! order and each optional: a `Mul` or `Div` by a number, an `Add`, a `Mul`, an `Add`, and a ReLU,
//! SiLU, HardSwish, GELU or sigmoid. Among them may be any `Transpose`s, and then any `Reshape`s.
//! All that is one launch, unless the sums are long and the results few.
//!
//! That is the model's own order, and nothing is folded into the weights. So it overflows only where
//! the nodes would.

use super::activation::activation_of;
use super::layout::Layout;
use super::net::{At, Net};
use super::operands::{MOST_MEMBERS, OperandPaths, Operands, Scaling};
use super::region::Region;
use crate::Result;
use crate::gpu::Call;
use crate::onnx::graph::{Source, Step};
use crate::onnx::operators::{Gemm, Role};
use crate::onnx::{ElementType, Value};
use crate::ops::{Activation, Epilogue, Strided, broadcast_shape, packed_weight, product};

/// The kernel's steps, in its order.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Sum,
    Scale,
    Bias,
    Gain,
    Residual,
    Activation,
}

/// What a step after the product does to its result.
enum Effect {
    Scale(Scaling),
    /// A bias, a gain or a residual.
    Operand(Stage, Source),
    Activation(Activation),
    Move,
}

struct Product {
    step: Step,
    gemm: Gemm,
    /// A `Gemm`'s C.
    bias: Option<Source>,
    paths: OperandPaths,
    followers: Vec<(Step, Effect)>,
}

pub(super) fn find(net: &mut Net<'_>, at: At) -> Result<()> {
    let step = net.step(at).clone();
    let Role::Product(gemm) = step.operator.role else { return Ok(()) };
    let bias = step.sources.get(2).filter(|c| gemm.beta != 0.0 && !matches!(c, Source::Absent));
    if bias.is_some() && gemm.beta != 1.0 {
        return Ok(());
    }
    let mut stage = match (bias, gemm.alpha) {
        (Some(_), _) => Stage::Bias,
        (None, 1.0) => Stage::Sum,
        _ => Stage::Scale,
    };
    let (mut members, mut followers, mut last) = (vec![at], Vec::new(), at);
    let mut is_reshaped = false;
    while let Some((next, input)) = net.follower(last).filter(|_| members.len() < MOST_MEMBERS)
        && let follower = net.step(next)
        // Such a transpose would be a copy here, and the next product may read through it.
        && !(is_reshaped && follower.op == "Transpose")
        && let Some(effect) = effect_of(net, follower, input, &mut stage)
    {
        is_reshaped |= follower.is_reshape();
        followers.push((follower.clone(), effect));
        members.push(next);
        last = next;
    }
    let others = followers.iter().filter_map(|(_, effect)| match effect {
        Effect::Operand(_, source) => Some(source),
        _ => None,
    });
    let paths = OperandPaths::to(net, &mut members, step.sources.iter().chain(others), false);
    if members.len() > 1 || step.op == "Gemm" {
        let fused = Product { bias: bias.cloned(), step, gemm, paths, followers };
        net.fuse(&members, &net.step(last).targets.clone(), move |region| fused.run(region));
    }
    Ok(())
}

/// What `step` does to its `input`, if the kernel can do that after `stage`. Advances `stage`.
fn effect_of(net: &Net<'_>, step: &Step, input: usize, stage: &mut Stage) -> Option<Effect> {
    let scaling = Scaling::of_input(net, step, input).filter(|own| own.constant().is_some());
    let operand = |stage| (stage, Effect::Operand(stage, step.sources[1 - input].clone()));
    let (next, effect) = match (step.op, scaling) {
        _ if step.targets.len() != 1 => return None,
        _ if step.is_reshape() || step.op == "Transpose" => {
            return (input == 0).then_some(Effect::Move);
        }
        (_, Some(scaling)) if *stage < Stage::Scale => (Stage::Scale, Effect::Scale(scaling)),
        ("Add", _) if *stage < Stage::Bias => operand(Stage::Bias),
        ("Add", _) => operand(Stage::Residual),
        ("Mul", _) => operand(Stage::Gain),
        _ => (Stage::Activation, Effect::Activation(activation_of(step)?)),
    };
    (std::mem::replace(stage, next) < next).then_some(effect)
}

/// The epilogue, as far as the followers have been taken in.
struct PartialEpilogue {
    element: ElementType,
    layout: Layout,
    scale: f32,
    /// The bias, the gain and the residual.
    operands: [Option<Strided>; 3],
    activation: Activation,
}

impl Product {
    fn run(&self, region: &mut Region<'_>) -> Result<Option<Vec<Value>>> {
        let call = Call::new(self.step.op, region.call.gpu);
        let operands = self.paths.follow(region)?;
        let (a, b) = (operands.get(&self.step.sources[0])?, operands.get(&self.step.sources[1])?);
        let element = a.element;
        // Vectors, and a `Gemm` of anything but matrices, are left to the node.
        let ranks = if self.step.op == "Gemm" { 2..=2 } else { 2..=usize::MAX };
        if element != b.element || [&a, &b].iter().any(|own| !ranks.contains(&own.shape().len())) {
            return Ok(None);
        }
        let [a, b] = [
            (a.strided(call)?, self.gemm.transposes[0]),
            (b.strided(call)?, self.gemm.transposes[1]),
        ]
        .map(|(view, transposes)| if transposes { view.transposed() } else { view });
        let b = if self.step.sources[1].constant().is_some() { packed_weight(call, b)? } else { b };
        let ([a_batch @ .., rows, _], [b_batch @ .., _, columns]) = (a.shape(), b.shape()) else {
            return Ok(None);
        };
        let mut shape = broadcast_shape(call, &[("A", a_batch), ("B", b_batch)])?;
        shape.extend([rows, columns]);
        call.element_count(&shape)?;
        let mut partial = PartialEpilogue {
            element,
            layout: Layout::of(shape),
            scale: self.gemm.alpha,
            operands: [None, None, None],
            activation: Activation::Identity,
        };
        if let Some(bias) = &self.bias
            && !partial.take_operand(&operands, Stage::Bias, bias)?
        {
            return Ok(None);
        }
        let (mut made, mut rest) = (self.step.targets[0], &self.followers[..]);
        while let [(step, effect), later @ ..] = rest
            && partial.take_in(&operands, step, effect)?
        {
            (made, rest) = (step.targets[0], later);
        }

        let PartialEpilogue { layout, scale, activation, .. } = partial;
        let [bias, gain, residual] = partial.operands.each_ref().map(Option::as_ref);
        let epilogue = Epilogue { scale, bias, gain, residual, activation, order: layout.order() };
        let result = product(call, &a, &b, epilogue)?.reshape(layout.shape())?;
        operands.finish(made, Value::on_device(element, result), rest.iter().map(|(step, _)| step))
    }
}

impl PartialEpilogue {
    /// Whether `step` suits the kernel at this run's shapes.
    fn take_in(
        &mut self,
        operands: &Operands<'_, '_>,
        step: &Step,
        effect: &Effect,
    ) -> Result<bool> {
        let shape = self.layout.shape();
        match effect {
            Effect::Scale(scaling) => {
                let factor = scaling.factor(operands, self.element, shape.len());
                Ok(factor.map(|factor| self.scale = factor).is_some())
            }
            Effect::Operand(stage, source) => self.take_operand(operands, *stage, source),
            &Effect::Activation(activation) => {
                self.activation = activation;
                Ok(true)
            }
            Effect::Move => {
                Ok(operands.moves(step, shape)?.is_some_and(|moves| self.layout.take_in(&moves[0])))
            }
        }
    }

    /// False if it would widen the result.
    fn take_operand(
        &mut self,
        operands: &Operands<'_, '_>,
        stage: Stage,
        source: &Source,
    ) -> Result<bool> {
        let (call, other) = (operands.region.call, operands.get(source)?);
        let view = other.strided(call)?;
        let suits = other.element == self.element && view.broadcasts_to(self.layout.shape());
        if suits {
            let view = self.layout.as_computed(call, &view)?;
            self.operands[stage as usize - Stage::Bias as usize] = Some(view);
        }
        Ok(suits)
    }
}
