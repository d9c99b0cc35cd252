//! Replaying the launches of a user's own code.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::gpu::{Call, Recorder, Recording, Recordings};
use crate::{DType, Gpu, Precision, Result, Tensor, notice};

const OP: &str = "Plan::run";

type Function<'a, const INPUTS: usize, const OUTPUTS: usize> =
    dyn Fn(&[Tensor; INPUTS]) -> Result<[Tensor; OUTPUTS]> + Send + Sync + 'a;

/// Records the launches of a function, and replays them for inputs of the same shapes.
///
/// On a GPU, a small network can take longer to launch than to run. A replay saves most of the
/// host's time, and gives the same bits and the same errors. Threads may share a plan.
///
/// ```
/// use inbounds::{Gpu, Plan, Tensor, ops};
///
/// let gpu = Gpu::new()?;
/// let weight = Tensor::from_slice(&gpu, [1, 2], &[2.0f32, -1.0])?;
/// let plan = Plan::new(|[x]| Ok([ops::relu(&ops::linear(x, &weight, None)?)?]));
/// for step in 1..4 {
///     let [y] = plan.run([&Tensor::full(&gpu, [1, 2], step as f32)?])?;
///     assert_eq!(y.to_scalar::<f32>()?, step as f32);
/// }
/// # Ok::<(), inbounds::Error>(())
/// ```
///
/// A replay does not call the function, so its side effects are not repeated. Its results may
/// depend only on its inputs, on constants and on [`Parameter`](crate::nn::Parameter)s: not on a
/// counter or a seed. When a parameter has changed, the plan records again.
///
/// The function is called each time, with one warning, if it:
///
/// - reads what it computes, as [`ops::nms`](crate::ops::nms) does, or passes that to another
///   thread or device;
/// - returns a tracked tensor, runs a training pass or changes a parameter;
/// - copies to or from a wgpu resource, or gives a custom kernel an empty output;
/// - makes more than 16,384 launches.
///
/// It is also called, with no warning, for a tracked input, under the checker or a profile, and
/// when memory is short.
///
/// A plan keeps its last eight sets of shapes. Between runs it holds only the constants that they
/// use, and it frees those when the budget is short. ONNX models record and replay by themselves.
pub struct Plan<'a, const INPUTS: usize, const OUTPUTS: usize> {
    function: Box<Function<'a, INPUTS, OUTPUTS>>,
    recordings: Recordings<Signature<INPUTS>, Recorded<OUTPUTS>>,
    has_warned: AtomicBool,
}

#[derive(PartialEq)]
struct Form {
    shape: Vec<usize>,
    dtype: DType,
}

impl Form {
    fn of(tensor: &Tensor) -> Self {
        Self { shape: tensor.shape().to_vec(), dtype: tensor.dtype() }
    }
}

#[derive(PartialEq)]
struct Signature<const INPUTS: usize> {
    gpu: Gpu,
    precision: Precision,
    inputs: [Form; INPUTS],
}

struct Recorded<const OUTPUTS: usize> {
    recording: Recording,
    outputs: [Form; OUTPUTS],
}

impl<'a, const INPUTS: usize, const OUTPUTS: usize> Plan<'a, INPUTS, OUTPUTS> {
    /// A plan for `function`, which is first called by [`run`](Self::run).
    pub fn new(
        function: impl Fn(&[Tensor; INPUTS]) -> Result<[Tensor; OUTPUTS]> + Send + Sync + 'a,
    ) -> Self {
        Self {
            function: Box::new(function),
            recordings: Recordings::default(),
            has_warned: false.into(),
        }
    }

    /// What the function gives for `inputs`. The outputs of earlier runs keep their values.
    pub fn run(&self, inputs: [&Tensor; INPUTS]) -> Result<[Tensor; OUTPUTS]> {
        let eagerly = || (self.function)(&inputs.map(Tensor::clone));
        let Some(gpu) = inputs.first().map(|first| first.gpu()) else { return eagerly() };
        gpu.ensure_alive()?;
        let is_plain = |input: &&Tensor| input.gpu() == gpu && !input.is_tracked();
        if !(inputs.iter().all(is_plain) && Recorder::is_allowed(gpu)) {
            return eagerly();
        }

        let (precision, forms) = (gpu.precision(), inputs.map(Form::of));
        let signature = Signature { gpu: gpu.clone(), precision, inputs: forms };
        if let Some(known) =
            self.recordings.get(&signature).filter(|own| own.recording.is_current())
        {
            match known.replay(gpu, inputs) {
                Err(error) if error.is_memory_pressure() => drop(known),
                outputs => return outputs,
            }
            return eagerly();
        }

        let recorder = Recorder::start(gpu);
        let stand_ins = inputs.map(|input| input.with_storage(recorder.input(input.storage())));
        let outputs = (self.function)(&stand_ins)?;
        if recorder.is_invalidated() || !outputs.each_ref().iter().all(is_plain) {
            drop(recorder);
            if !self.has_warned.swap(true, Ordering::Relaxed) {
                notice::warn(format_args!(
                    "{OP}: this function cannot be replayed, so it runs as usual; it must not read, \
                     track or send elsewhere what it computes, train, change a parameter, copy from \
                     wgpu, give a custom kernel an empty output, or pass 16,384 launches"
                ));
            }
        } else if let Some(recording) = recorder.finish(outputs.iter().map(Tensor::storage)) {
            let outputs = outputs.each_ref().map(Form::of);
            self.recordings.insert(gpu, signature, Recorded { recording, outputs });
        }
        Ok(outputs)
    }
}

impl<const OUTPUTS: usize> Recorded<OUTPUTS> {
    fn replay<const N: usize>(&self, gpu: &Gpu, inputs: [&Tensor; N]) -> Result<[Tensor; OUTPUTS]> {
        let storages = self.recording.replay(Call::new(OP, gpu), &inputs.map(Tensor::storage))?;
        Ok(std::array::from_fn(|index| {
            let Form { shape, dtype } = &self.outputs[index];
            Tensor::over(gpu, shape, *dtype, storages[index].clone())
        }))
    }
}

impl<const INPUTS: usize, const OUTPUTS: usize> fmt::Debug for Plan<'_, INPUTS, OUTPUTS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Plan({INPUTS} inputs, {OUTPUTS} outputs)")
    }
}
