//! A small classifier, whole: run from an ONNX file, and trained. On a card its kernels are so
//! short that the host's time and the number of launches show.

use anyhow::{Result, ensure};
use inbounds::nn::{Conv, Init, Linear, Optimizer, Parameters, Pass, Sgd};
use inbounds::onnx::{Model, Value};
use inbounds::ops::{self, Activation, Conv2d, CrossEntropy};
use inbounds::{Gpu, Tensor};
use testkit::onnx::{FLOAT, Graph, node};

use crate::layers::random;
use crate::table::{Row, Table};
use crate::timing::{interleaved, launches, on_device, relative_error};

/// Each 3×3 convolution's output channels and stride. A ReLU follows it.
const LAYERS: [(usize, usize); 8] =
    [(16, 2), (32, 2), (32, 1), (64, 2), (64, 1), (128, 2), (128, 1), (128, 1)];
const SIDE: usize = 224;
const CLASSES: usize = 10;
const BATCH: usize = 8;

struct Classifier {
    parameters: Parameters,
    convs: Vec<Conv>,
    head: Linear,
}

impl Classifier {
    fn new(gpu: &Gpu) -> Result<Self> {
        let (parameters, mut inputs) = (Parameters::new(gpu, 1), 3);
        let mut convs = Vec::new();
        for (index, (outputs, stride)) in LAYERS.into_iter().enumerate() {
            let options = Conv2d::new().stride(stride).padding(1).activation(Activation::Relu);
            let conv = Conv::builder(inputs, outputs, 3).options(options).init(Init::He);
            convs.push(conv.build(&parameters.scope(index))?);
            inputs = outputs;
        }
        let head = Linear::builder(inputs, CLASSES).build(&parameters.scope("head"))?;
        Ok(Self { parameters, convs, head })
    }

    fn forward(&self, images: &Tensor, pass: Pass) -> inbounds::Result<Tensor> {
        let maps = self.convs.iter().try_fold(images.clone(), |x, conv| conv.forward(&x, pass))?;
        self.head.forward(&ops::mean(&maps, [2, 3])?, pass)
    }

    fn to_onnx(&self) -> Result<Vec<u8>> {
        let mut graph = Graph::new().input("x0", FLOAT, &[1, 3, SIDE as i64, SIDE as i64]);
        for (name, parameter) in self.parameters.all() {
            let value = parameter.value();
            let shape: Vec<_> = value.shape().iter().map(|&size| size as i64).collect();
            graph = graph.floats(&name, &shape, &value.to_vec()?);
        }
        for (i, (_, stride)) in LAYERS.into_iter().enumerate() {
            let conv = node(&format!("y{i} = Conv x{i} {i}.weight {i}.bias"));
            graph = (graph.node(conv.ints("strides", &[stride as i64; 2]).ints("pads", &[1; 4])))
                .node(node(&format!("x{} = Relu y{i}", i + 1)));
        }
        let graph = (graph.node(node(&format!("pooled = GlobalAveragePool x{}", LAYERS.len()))))
            .node("flat = Flatten pooled")
            .node(node("logits = Gemm flat head.weight head.bias").int("transB", 1));
        Ok(graph.output("logits", FLOAT).model())
    }
}

pub fn run(gpu: &Gpu, table: &mut Table) -> Result<()> {
    if crate::selected("classifier") {
        table.print(inference(gpu)?);
        table.print(training(gpu)?);
    }
    Ok(())
}

/// From an image on the host to logits on the host.
fn inference(gpu: &Gpu) -> Result<Row> {
    let (classifier, image) = (Classifier::new(gpu)?, random(gpu, &[1, 3, SIDE, SIDE], 1)?);
    let model = Model::from_bytes(gpu, &classifier.to_onnx()?)?;
    let input = Value::from_slice(image.shape(), &image.to_vec::<f32>()?)?;
    let logits = || model.run([("x0", input.clone())])?.get("logits")?.to_vec::<f32>();
    let want = classifier.forward(&image, Pass::inference())?.to_vec()?;
    let error = relative_error(&logits()?, &want);
    ensure!(error <= 1e-4, "the ONNX model and its layers differ by {error:e}");
    time(gpu, "classifier from ONNX, one image", logits)
}

fn training(gpu: &Gpu) -> Result<Row> {
    let (classifier, images) = (Classifier::new(gpu)?, random(gpu, &[BATCH, 3, SIDE, SIDE], 1)?);
    let labels = Tensor::from_slice(gpu, [BATCH], &[0, 1, 2, 3, 0, 1, 2, 3])?;
    let mut optimizer = Optimizer::sgd(&classifier.parameters, Sgd::new(0.003))?;
    let mut losses = Vec::new();
    let row = time(gpu, &format!("classifier's training step, {BATCH} images"), || {
        let logits = classifier.forward(&images, Pass::training(0))?;
        let loss = ops::cross_entropy(&logits, &labels, CrossEntropy::new())?;
        let step = optimizer.step(classifier.parameters.gradients(&loss.backward()?)?)?;
        losses.push(loss.to_scalar::<f32>()?);
        Ok(step)
    })?;
    ensure!(losses.last() < losses.first(), "the loss did not fall: {losses:?}");
    Ok(row)
}

fn time<T>(gpu: &Gpu, name: &str, mut work: impl FnMut() -> inbounds::Result<T>) -> Result<Row> {
    let launches = launches(gpu, &mut work)?;
    let seconds = interleaved(&mut [on_device(gpu, work)])?[0];
    Ok(Row::new(name, seconds).rate(format!("{launches} launches")))
}
