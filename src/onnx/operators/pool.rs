//! Pools over any number of axes.

use super::prelude::*;
use super::window::{Side, Window};
use crate::DType;
use crate::ops::sliding::{self, Numbering, Slide};
use crate::ops::{Pool2d, Reduce};

pub(super) const OPERATORS: &[Entry] = &[
    ("MaxPool", 1..=1, max_pool),
    ("AveragePool", 1..=1, average_pool),
    ("GlobalMaxPool", 1..=1, |_| Ok(global(Reduce::Max))),
    ("GlobalAveragePool", 1..=1, |_| Ok(global(Reduce::Mean))),
];

struct Pool {
    window: Window,
    kernel: Vec<usize>,
    ceil_mode: bool,
}

impl Pool {
    fn read(node: &mut Node) -> Result<Self> {
        let window = Window::read(node)?;
        let kernel = window.kernel.clone().ok_or_else(|| node.missing("kernel_shape"))?;
        Ok(Self { window, kernel, ceil_mode: node.flag("ceil_mode", false)? })
    }

    fn slides(&self, call: Call<'_>, input: &Tensor) -> Result<Vec<Slide>> {
        let sides = self.window.resolve(call, sides(call, input)?, &self.kernel)?;
        let is_dilated = sides.iter().any(|side| side.dilation > 1);
        let slide = |side: Side| {
            let Side { input: size, kernel, stride, dilation, before, after } = side;
            // A last window may hang over the end, as long as it does not start in the padding.
            let slack = if self.ceil_mode { stride - 1 } else { 0 };
            let mut positions = Side { after: after.saturating_add(slack), ..side }.positions();
            if self.ceil_mode && positions.saturating_sub(1) * stride >= before + size {
                positions = positions.saturating_sub(1);
            }
            if positions == 0 {
                return Err(call.bad_shape(format!(
                    "input {:?} with its padding is too small for kernel {:?}",
                    input.shape(),
                    self.kernel
                )));
            }
            // Whether an average counts that overhang as padding is disputed. PyTorch's does not,
            // and has no dilations. The standard's own test of a dilated one does.
            let after = if is_dilated { after.saturating_add(slack) } else { after };
            Ok(Slide { kernel, stride, dilation, before, after, positions })
        };
        sides.into_iter().map(slide).collect()
    }

    /// The same pool for the library's operators, which take one pass, if they offer it.
    fn in_one_pass(&self, input: &Tensor, slides: &[Slide]) -> Option<Pool2d> {
        let is_plain = |s: &Slide| s.dilation == 1 && s.before.max(s.after) < s.kernel;
        let [y, x] = slides else { return None };
        (input.dtype() == DType::F32 && is_plain(y) && is_plain(x)).then(|| {
            Pool2d::new([y.kernel, x.kernel])
                .stride([y.stride, x.stride])
                .padding([y.before, x.before, y.after, x.after])
                .ceil_mode(self.ceil_mode)
        })
    }
}

fn sides<'a>(call: Call<'_>, input: &'a Tensor) -> Result<&'a [usize]> {
    match input.shape() {
        [_, _, sides @ ..] if !sides.is_empty() && !sides.contains(&0) => Ok(sides),
        shape => Err(call.bad_shape(format!(
            "input has shape {shape:?}, but must be [N, C] and then sides of at least 1"
        ))),
    }
}

fn max_pool(node: &mut Node) -> Result<Operator> {
    let pool = Pool::read(node)?;
    let numbering = match node.flag("storage_order", false)? {
        true => Numbering::ColumnMajor,
        false => Numbering::RowMajor,
    };
    let numbering = node.wants(1).then_some(numbering);
    Ok(Operator::multiple(2, move |inputs| {
        let (call, data, input) = (inputs.call, inputs.value(0)?, inputs.tensor(0)?);
        let slides = pool.slides(call, &input)?;
        let (maxima, winners) = match pool.in_one_pass(&input, &slides) {
            Some(options) if numbering.is_none() => (ops::max_pool2d(&input, options)?, None),
            _ => sliding::max(call, &input, &slides, numbering)?,
        };
        let winners = match winners {
            Some(winners) => Value::on_device(ElementType::I64, winners),
            None => Value::of_integers(ElementType::I64, &[0], Vec::new()),
        };
        Ok(vec![data.like(maxima), winners])
    }))
}

fn average_pool(node: &mut Node) -> Result<Operator> {
    let (pool, counts_padding) = (Pool::read(node)?, node.flag("count_include_pad", false)?);
    Ok(Operator::single(move |inputs| {
        let (call, input) = (inputs.call, inputs.tensor(0)?);
        let slides = pool.slides(call, &input)?;
        Ok(inputs.value(0)?.like(match pool.in_one_pass(&input, &slides) {
            Some(options) => ops::avg_pool2d(&input, options.count_include_pad(counts_padding))?,
            None => sliding::average(call, &input, &slides, counts_padding)?,
        }))
    }))
}

fn global(reduce: Reduce) -> Operator {
    Operator::single(move |inputs| {
        let (call, input) = (inputs.call, inputs.tensor(0)?);
        call.expect("input", &input, DType::F32)?;
        let (rank, mut shape) = (2 + sides(call, &input)?.len(), input.shape().to_vec());
        shape[2..].fill(1);
        let pooled = reduce.apply(call.op, &input, &(2..rank).collect::<Vec<_>>())?;
        Ok(inputs.value(0)?.like(pooled.reshape(shape)?))
    })
}
