//! No operator drops a gradient silently.

use inbounds::{DType, Tensor, ops};

use super::{ENTRIES, SMALL, Sample};
use crate::support::{Array, Random, gpu, on_threads, refusal, with_warnings};

/// Its inputs are tracked in every training step, and its job includes detaching them.
const DETACHES: &str = "proposals";
/// As through a cast, its gradient is not the slope of its steps.
const STRAIGHT_THROUGH: &str = "round_to_f16";

/// What becomes of one input's gradient through one result.
enum Outcome {
    Given(Array),
    /// By an error at the backward pass, or by a warning.
    Reported,
    Missing,
}

impl Sample {
    fn outcome(&self, input: usize, result: usize, upstream: &Array) -> Outcome {
        let mut tensors = self.upload(gpu()).unwrap();
        tensors[input] = tensors[input].tracked();
        // A thread is warned only once.
        let forward = |_| with_warnings(|| (self.forward)(gpu(), &tensors));
        let (results, warnings) = on_threads(1, forward).remove(0);
        let output: &Tensor = &results.unwrap()[result];
        if warnings.iter().any(|warning| warning.contains("no gradient")) {
            return Outcome::Reported;
        }
        if !output.is_tracked() {
            return Outcome::Missing;
        }
        match output.backward_with(&upstream.upload(gpu())) {
            Ok(all) => {
                all.get(&tensors[input]).map(Array::read).map_or(Outcome::Missing, Outcome::Given)
            }
            failure => {
                refusal(failure, &["no gradient", "detached"]);
                Outcome::Reported
            }
        }
    }

    /// Its inputs, with one of them moved by `step` times `direction`.
    fn moved(&self, input: usize, direction: &Array, step: f64) -> Vec<Array> {
        let mut inputs = self.inputs.clone();
        inputs[input] = inputs[input].zip(direction, |x, way| x + step * way);
        inputs
    }

    fn on_device(&self, inputs: &[Array]) -> Vec<Tensor> {
        (self.forward)(gpu(), &inputs.iter().map(|input| input.upload(gpu())).collect::<Vec<_>>())
            .unwrap()
    }

    /// What is wrong with the gradient of one input through one result, which is `output`.
    fn flaw(&self, input: usize, result: usize, output: &Array) -> Option<String> {
        const STEP: f64 = 1e-7;
        let mut random = Random::new(9);
        let upstream = random.array(&output.shape);
        // Whole numbers are indices, and must stay whole.
        let noise = random.array(&self.inputs[input].shape);
        let direction =
            self.inputs[input].zip(&noise, |x, way| if x.fract() == 0.0 { 0.0 } else { way });
        let dot = |a: &Array, b: &Array| a.zip(b, |a, b| a * b).values.iter().sum::<f64>();
        match self.outcome(input, result, &upstream) {
            Outcome::Reported => None,
            Outcome::Missing => {
                let nudged = &self.on_device(&self.moved(input, &direction, 1e-4))[result];
                (Array::read(nudged) != *output).then(|| "it is dropped".into())
            }
            // The sample's own definition has these gradients.
            Outcome::Given(_) if input < self.tracked => None,
            Outcome::Given(gradient) => {
                let [above, below] = [STEP, -STEP].map(|step| {
                    dot(&(self.definition)(&self.moved(input, &direction, step))[result], &upstream)
                });
                let (want, got) = ((above - below) / (2.0 * STEP), dot(&gradient, &direction));
                let allowed = 1e-4 * dot(&gradient, &gradient).sqrt().max(1.0);
                let is_right = (got - want).abs() <= allowed;
                (!is_right).then(|| format!("its slope is {got}, not {want}"))
            }
        }
    }
}

#[test]
fn every_tracked_input_of_every_operator_gets_its_gradient_or_a_report() {
    let mut flaws = Vec::new();
    for entry in ENTRIES.iter().filter(|entry| ![DETACHES, STRAIGHT_THROUGH].contains(&entry.0)) {
        let sample = entry.sample(1, SMALL);
        let arguments = match sample.tracked {
            0 => sample.inputs.len(),
            // A layer's other inputs only set the values of its parameters.
            tracked if entry.0.starts_with("nn::") => tracked,
            // The last is the upstream gradient.
            _ => sample.inputs.len() - 1,
        };
        let outputs = sample.on_device(&sample.inputs);
        for (result, output) in outputs.iter().enumerate().filter(|(_, t)| t.dtype() == DType::F32)
        {
            for input in 0..arguments {
                let flaw = sample.flaw(input, result, &Array::read(output));
                flaws.extend(
                    flaw.map(|flaw| format!("{}, input {input}, result {result}: {flaw}", entry.0)),
                );
            }
        }
    }
    assert!(flaws.is_empty(), "{flaws:#?}");
}

#[test]
fn a_thread_is_warned_once_of_a_tracked_constant_and_never_of_a_detached_one() {
    let map = Tensor::zeros(gpu(), [1, 1, 4, 4]).unwrap().tracked();
    let rois = Tensor::zeros(gpu(), [1, 5]).unwrap().tracked();
    let warnings = [rois.detached(), rois.clone(), rois].map(|rois| {
        let step = || ops::roi_align(&map, &rois, ops::RoiAlign::new(1))?.backward();
        let (gradients, warnings) = with_warnings(step);
        assert!(gradients.unwrap().get(&map).is_some());
        warnings
    });
    assert_eq!(warnings.each_ref().map(Vec::len), [0, 1, 0], "{warnings:?}");
    assert!(warnings[1][0].starts_with("roi_align: rois is tracked"), "{warnings:?}");
}

#[cfg(feature = "onnx")]
#[test]
fn a_tracked_input_of_a_model_gets_a_warning() {
    let image = Tensor::zeros(gpu(), [3]).unwrap().tracked();
    let (_, warnings) = with_warnings(|| inbounds::onnx::Value::from(image));
    assert!(matches!(&warnings[..], [only] if only.contains("no gradient")), "{warnings:?}");
}
