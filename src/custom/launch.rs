//! Matching tensors and parameters to what a kernel declares.

use super::{Kernel, Param};
use crate::gpu::{Binding, Call, Cost, MAX_BINDINGS, ScalarType};
use crate::{DType, Error, Result, Tensor};

const OP: &str = "custom::Launch::run";

/// As many as a `u32` can number.
const MAX_INVOCATIONS: u64 = 1 << 32;

/// One launch of a [`Kernel`]. Mistakes in it are reported by [`run`](Self::run).
#[derive(Clone, Debug)]
#[must_use]
pub struct Launch<'a> {
    kernel: &'a Kernel,
    grid: [usize; 3],
    bindings: Vec<(String, Argument)>,
    params: Vec<(String, Param)>,
}

#[derive(Clone, Debug)]
enum Argument {
    Input(Tensor),
    Output(Vec<usize>),
    OutputFrom(Tensor),
}

impl Argument {
    fn tensor(&self) -> Option<&Tensor> {
        match self {
            Self::Input(tensor) | Self::OutputFrom(tensor) => Some(tensor),
            Self::Output(_) => None,
        }
    }

    fn shape(&self) -> &[usize] {
        match self {
            Self::Input(tensor) | Self::OutputFrom(tensor) => tensor.shape(),
            Self::Output(shape) => shape,
        }
    }

    fn is_output(&self) -> bool {
        !matches!(self, Self::Input(_))
    }
}

impl<'a> Launch<'a> {
    pub(super) fn new(kernel: &'a Kernel, grid: [usize; 3]) -> Self {
        Self { kernel, grid, bindings: Vec::new(), params: Vec::new() }
    }

    fn bind(mut self, name: &str, argument: Argument) -> Self {
        self.bindings.push((name.to_owned(), argument));
        self
    }

    /// Binds `tensor` to the `var<storage, read>` of this name, in row-major order. An `i32`
    /// tensor also serves as `u32`.
    pub fn input(self, name: &str, tensor: &Tensor) -> Self {
        self.bind(name, Argument::Input(tensor.clone()))
    }

    /// Binds a new tensor to the `var<storage, read_write>` of this name. It is `f32` or `i32`,
    /// as the shader declares it.
    ///
    /// The kernel should write every element. One that it does not write is zero, and is an
    /// error under the checker.
    pub fn output(self, name: &str, shape: impl AsRef<[usize]>) -> Self {
        self.bind(name, Argument::Output(shape.as_ref().to_vec()))
    }

    /// Like [`output`](Self::output), but it starts as a copy of `start`: for a kernel that adds
    /// to its output, or writes only a part.
    pub fn output_from(self, name: &str, start: &Tensor) -> Self {
        self.bind(name, Argument::OutputFrom(start.clone()))
    }

    /// Sets the member of the uniform struct that has this name, or the uniform itself if it is
    /// no struct.
    pub fn param(mut self, name: &str, value: impl Into<Param>) -> Self {
        self.params.push((name.to_owned(), value.into()));
        self
    }

    /// Records the launch, and returns its outputs in the order in which they were given.
    ///
    /// If an input is tracked, so are the `f32` outputs, and a backward pass that reaches them
    /// fails. Give them a rule with [`with_gradient`](super::with_gradient), or detach the input to
    /// stop gradients there.
    pub fn run<const OUTPUTS: usize>(self) -> Result<[Tensor; OUTPUTS]> {
        let (call, program) = (Call::new(OP, &self.kernel.gpu), &self.kernel.program);
        let (order, params) = self.check(call, OUTPUTS).map_err(|error| self.named(error))?;

        let bindings = &program.interface.bindings;
        let mut tensors = Vec::new();
        for (binding, &given) in bindings.iter().zip(&order) {
            tensors.push(match &self.bindings[given].1 {
                Argument::Input(tensor) => tensor.clone(),
                Argument::OutputFrom(start) => call.copy_of(start)?,
                Argument::Output(shape) => blank(call, shape, dtype_of(binding))?,
            });
        }
        let storages: Vec<_> = tensors.iter().map(Tensor::storage).collect();
        program.launch(call, &storages, &params, self.grid, self.kernel.loop_limit)?;

        let mut outputs: Vec<_> = order.into_iter().zip(tensors).collect();
        outputs.retain(|&(given, _)| self.bindings[given].1.is_output());
        outputs.sort_by_key(|&(given, _)| given);
        Ok(std::array::from_fn(|index| self.with_refusing_rule(outputs[index].1.clone())))
    }

    /// For each binding the index of its argument, and the words of the uniform.
    fn check(&self, call: Call<'_>, outputs: usize) -> Result<(Vec<usize>, Vec<u32>)> {
        let interface = &self.kernel.program.interface;
        let names = interface.bindings.iter().map(|binding| binding.name.as_str()).collect();
        let order = match_names(call, "binding", names, &self.bindings)?;
        for (binding, &given) in interface.bindings.iter().zip(&order) {
            check_argument(call, binding, &self.bindings[given].1)?;
        }
        let declared = interface.bindings.iter().filter(|binding| binding.writable).count();
        if declared != outputs {
            return Err(call.bad_argument(format!(
                "it has {declared} outputs, but `run` is asked for {outputs}; take all of them"
            )));
        }
        self.check_grid(call)?;
        Ok((order, self.uniform(call)?))
    }

    fn check_grid(&self, call: Call<'_>) -> Result<()> {
        let (grid, most) = (self.grid, call.gpu.limits().workgroups_per_dimension as usize);
        let invocations =
            Cost::product(grid).saturating_mul(self.kernel.program.invocations_per_group);
        if grid.iter().any(|&groups| groups > most) || invocations > MAX_INVOCATIONS {
            return Err(call.too_large(format!(
                "{grid:?} workgroups are past the limit of {most} along one dimension, or of \
                 {MAX_INVOCATIONS} invocations in all; use more dimensions, or give each \
                 invocation more to do"
            )));
        }
        Ok(())
    }

    fn uniform(&self, call: Call<'_>) -> Result<Vec<u32>> {
        let interface = &self.kernel.program.interface;
        let names = interface.params.iter().map(|param| param.name.as_str()).collect();
        let order = match_names(call, "parameter", names, &self.params)?;
        let mut words = vec![0; interface.params.last().map_or(0, |last| last.words.end)];
        for (param, given) in interface.params.iter().zip(order) {
            let (name, Param(numbers)) = &self.params[given];
            let refuse = |problem| call.bad_argument(format!("parameter {name:?} {problem}"));
            let (wanted, given) = (param.scalars.len(), numbers.len());
            if wanted != given {
                return Err(refuse(format!("has {wanted} numbers, but was given {given}")));
            }
            for (&(word, scalar), number) in param.scalars.iter().zip(numbers) {
                words[word] = number.bits(scalar).map_err(refuse)?;
            }
        }
        Ok(words)
    }

    /// Puts the kernel's name before the message, since `op` is the same for all kernels.
    fn named(&self, mut error: Error) -> Error {
        if let Error::Shape { message, .. }
        | Error::DType { message, .. }
        | Error::InvalidArgument { message, .. }
        | Error::TooLarge { message, .. }
        | Error::WrongDevice { message, .. } = &mut error
        {
            *message = format!("kernel {}: {message}", self.kernel.program.name);
        }
        error
    }

    fn with_refusing_rule(&self, output: Tensor) -> Tensor {
        if output.dtype() != DType::F32 {
            return output;
        }
        let inputs: [_; MAX_BINDINGS] =
            std::array::from_fn(|index| self.bindings.get(index)?.1.tensor());
        let name = self.kernel.program.name.clone();
        output.with_rule(inputs, move |gradient, _| {
            Err(Call::new("Tensor::backward", gradient.gpu()).bad_argument(format!(
                "the custom kernel {name} has no gradient, but was given a tracked tensor; \
                 give it a rule with `custom::with_gradient`, or pass it `detached` tensors"
            )))
        })
    }
}

fn dtype_of(binding: &Binding) -> DType {
    if binding.scalar == ScalarType::F32 { DType::F32 } else { DType::I32 }
}

/// Zeros, so that no other tensor's data shows through; under the checker, its poison.
fn blank(call: Call<'_>, shape: &[usize], dtype: DType) -> Result<Tensor> {
    let tensor = call.output(shape, dtype)?;
    if !call.gpu.is_checking() {
        call.fill(tensor.storage(), 0)?;
    }
    Ok(tensor)
}

/// For each of `declared`, its index in `given`, if the two hold the same names once each.
fn match_names<T>(
    call: Call<'_>,
    what: &str,
    declared: Vec<&str>,
    given: &[(String, T)],
) -> Result<Vec<usize>> {
    let position = |name: &str| given.iter().position(|(known, _)| known == name);
    for (index, (name, _)) in given.iter().enumerate() {
        if !declared.contains(&name.as_str()) {
            return Err(call.bad_argument(format!("it has no {what} {name:?}, only {declared:?}")));
        }
        if position(name) != Some(index) {
            return Err(call.bad_argument(format!("{what} {name:?} is given twice")));
        }
    }
    let missing = |name| call.bad_argument(format!("{what} {name:?} is missing; give it by name"));
    declared.iter().map(|name| position(name).ok_or_else(|| missing(name))).collect()
}

fn check_argument(call: Call<'_>, binding: &Binding, argument: &Argument) -> Result<()> {
    let (name, shape) = (&binding.name, argument.shape());
    if binding.writable != argument.is_output() {
        return Err(call.bad_argument(match binding.writable {
            true => format!(
                "{name} is read_write, and tensors are immutable; give it with `output` or \
                 `output_from`, or declare it `var<storage, read>`"
            ),
            false => format!("{name} is read-only; give it with `input`, or declare it read_write"),
        }));
    }
    if let Some(tensor) = argument.tensor() {
        call.expect(name, tensor, dtype_of(binding))?;
    }
    let (len, most) = (call.element_count(shape)?, call.gpu.limits().binding_bytes);
    if 4 * len as u64 > most {
        return Err(call.too_large(format!(
            "{name} {shape:?} has {} bytes, and one binding holds {most}; a custom kernel is not \
             split for you, so launch it on smaller tensors",
            4 * len as u64
        )));
    }
    let wanted = match (binding.fixed, binding.stride) {
        (fixed, None) if len != fixed => format!("exactly {fixed}"),
        (0, Some(stride)) if len % stride != 0 => format!("a multiple of {stride}"),
        (fixed @ 1.., Some(stride)) if len <= fixed || (len - fixed) % stride != 0 => {
            format!("{fixed} and then one or more groups of {stride}")
        }
        _ => return Ok(()),
    };
    Err(call.bad_shape(format!(
        "{name} {shape:?} has {len} elements, but its type in the shader takes {wanted}"
    )))
}
