//! Strided views and bare elementwise functions. None of them passes a gradient on.

use crate::gpu::Call;
use crate::ops::elementwise::Input;
use crate::ops::{Function, Strided, broadcast_shape};
use crate::{DType, Gpu, Result, Tensor};

/// An operand of [`elementwise`].
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// A tensor that broadcasts.
    Tensor(&'a Tensor),
    /// The bits of a number.
    Bits(u32),
}

/// The function of this name in `shaders/elementwise`, of up to four `arguments` that broadcast.
/// It works on bits, so their types are not checked, and its result's are `dtype`.
pub fn elementwise(
    gpu: &Gpu,
    name: &str,
    arguments: &[Argument<'_>],
    dtype: DType,
) -> Result<Tensor> {
    let call = Call::new("elementwise", gpu);
    let function = Function::named(name).filter(|_| arguments.len() <= 4).ok_or_else(|| {
        call.bad_argument(format!("no function {name} takes {} arguments", arguments.len()))
    })?;
    let (mut shapes, mut inputs) = (Vec::new(), Vec::with_capacity(4));
    for (&argument, name) in arguments.iter().zip(["a", "b", "c", "d"]) {
        inputs.push(match argument {
            Argument::Bits(bits) => Input::Bits(bits),
            Argument::Tensor(tensor) => {
                call.expect(name, tensor, tensor.dtype())?;
                shapes.push((name, tensor.shape()));
                tensor.into()
            }
        });
    }
    let output = function.over(call, &broadcast_shape(call, &shapes)?, dtype, inputs)?;
    Ok(if output.dtype() == dtype { output } else { reinterpret(&output, dtype) })
}

/// The same bits as elements of `dtype`. Nothing is copied.
pub fn reinterpret(input: &Tensor, dtype: DType) -> Tensor {
    Tensor::over(input.gpu(), input.shape(), dtype, input.storage().clone())
}

/// Where the elements of an array lie in a tensor, which is taken as flat.
#[derive(Clone, Copy, Debug)]
pub struct Layout<'a> {
    /// The array's shape.
    pub shape: &'a [usize],
    /// The step along each axis. Zero repeats an element.
    pub strides: &'a [usize],
    /// The position of the first element.
    pub offset: usize,
}

impl Layout<'_> {
    /// `None` if it has no elements.
    fn within(self, call: Call<'_>, tensor: &Tensor) -> Result<Option<Strided>> {
        if call.element_count(self.shape)? == 0 {
            return Ok(None);
        }
        let axes = self.shape.iter().copied().zip(self.strides.iter().copied());
        let last = (axes.clone()).try_fold(self.offset, |last, (len, stride)| {
            last.checked_add((len - 1).checked_mul(stride)?)
        });
        if self.strides.len() != self.shape.len() || last.is_none_or(|last| last >= tensor.len()) {
            let len = tensor.len();
            return Err(call.bad_argument(format!("{self:?} is no part of {len} elements")));
        }
        Ok(Some(Strided::of_axes(tensor.detached(), self.offset, axes)))
    }
}

/// The elements of `input` that `layout` names.
pub fn read_strided(input: &Tensor, layout: Layout<'_>) -> Result<Tensor> {
    let call = Call::new("read_strided", input.gpu());
    match layout.within(call, input)? {
        Some(view) => view.to_tensor(call),
        None => call.output(layout.shape, input.dtype()),
    }
}

/// `input`, with `values` broadcast to the elements that `layout` names. One that it names twice
/// gets either value.
pub fn write_strided(input: &Tensor, layout: Layout<'_>, values: &Tensor) -> Result<Tensor> {
    let call = Call::new("write_strided", input.gpu());
    call.expect("values", values, input.dtype())?;
    let output = call.copy_of(input)?;
    if let Some(view) = layout.within(call, &output)? {
        view.write_in_place(call, &Strided::from(values).broadcast_to(call, layout.shape)?)?;
    }
    Ok(output)
}
