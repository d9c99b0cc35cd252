//! `Dropout`, which does nothing unless a model was exported in training mode.

use super::generate::filled;
use super::prelude::*;
use crate::DType;

pub(super) const OPERATORS: &[Entry] = &[("Dropout", 1..=3, dropout)];

fn dropout(node: &mut Node) -> Result<Operator> {
    let (seed, wants_mask, has_typed_mask) = (node.int("seed")?, node.wants(1), node.opset < 10);
    let is_off = |mode: &Value| mode.to_vec::<bool>().is_ok_and(|all| all == [false]);
    let never_trains =
        !node.is_given(2) || node.constant(2).is_some_and(|mode| mode.len() == 1 && is_off(mode));
    let operator = Operator::multiple(2, move |inputs| {
        let (call, data) = (inputs.call, inputs.value(0)?);
        let ratio = match inputs.if_given(2, Inputs::integer)? {
            None | Some(0) => 0.0,
            _ => inputs.if_given(1, Inputs::real)?.unwrap_or(0.5),
        };
        if ratio == 0.0 {
            let one = match has_typed_mask {
                true => Value::of_floats(data.element_type(), &[], vec![1.0]),
                false => Value::of_integers(ElementType::Bool, &[], vec![1]),
            };
            let mask = wants_mask.then(|| filled(call, data.shape(), &one)).transpose()?;
            return Ok([data.clone()].into_iter().chain(mask).collect());
        }
        let seed =
            seed.and_then(|seed| u32::try_from(seed).ok()).filter(|_| (0.0..1.0).contains(&ratio));
        let mut twister = MersenneTwister::new(seed.ok_or_else(|| {
            call.bad_argument(format!(
                "in training mode it needs a seed of 32 bits, and a ratio below 1 (it is {ratio}); \
                 export the model in evaluation mode"
            ))
        })?);
        let kept =
            ops::tabulate(call, data.len(), DType::I32, |_| (twister.fraction() >= ratio).into())?;
        let kept = kept.reshape(data.shape())?;
        let output = ops::select(&kept, &inputs.floats(0)?.div(1.0 - ratio)?, 0.0)?;
        Ok(vec![data.like(output), Value::on_device(ElementType::Bool, kept)])
    });
    Ok(if never_trains && !wants_mask { operator.with_role(Role::Identity) } else { operator })
}

/// MT19937, from which the standard's reference implementation draws a seed's mask.
struct MersenneTwister {
    state: [u32; Self::WORDS],
    next: usize,
}

impl MersenneTwister {
    const WORDS: usize = 624;

    fn new(mut word: u32) -> Self {
        let state = std::array::from_fn(|index| {
            let later =
                (word ^ (word >> 30)).wrapping_mul(1_812_433_253).wrapping_add(index as u32 + 1);
            std::mem::replace(&mut word, later)
        });
        Self { state, next: 0 }
    }

    fn word(&mut self) -> u32 {
        let at = |ahead: usize| self.state[(self.next + ahead) % Self::WORDS];
        let joined = (at(0) & 0x8000_0000) | (at(1) & 0x7fff_ffff);
        let mut word = at(397) ^ (joined >> 1) ^ ((joined & 1) * 0x9908_b0df);
        (self.state[self.next], self.next) = (word, (self.next + 1) % Self::WORDS);
        word ^= word >> 11;
        word ^= (word << 7) & 0x9d2c_5680;
        word ^= (word << 15) & 0xefc6_0000;
        word ^ (word >> 18)
    }

    /// From 0 to 1, with 53 bits.
    fn fraction(&mut self) -> f64 {
        let (high, low) = (u64::from(self.word() >> 5), u64::from(self.word() >> 6));
        (high << 26 | low) as f64 / (1u64 << 53) as f64
    }
}
