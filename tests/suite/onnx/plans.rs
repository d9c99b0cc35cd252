//! Models replay their launches.

use inbounds::onnx::{Model, Value};
use inbounds::{Error, Gpu, GpuOptions, Result, internals};
use testkit::onnx::{FLOAT, Graph, INT64, UINT8, node};

use super::{floats, on_device, read, vector, y_of};
use crate::support::{Random, assert_refused, on_threads, open};

fn load_alone(graph: Graph) -> (Gpu, Model) {
    let gpu = open(GpuOptions::new().check(false));
    let model = Model::from_bytes(&gpu, &graph.model()).unwrap();
    (gpu, model)
}

/// Runs `work`, which must give the same when a profile makes it eager. Counts its replays.
fn replays_in<T: PartialEq + std::fmt::Debug>(gpu: &Gpu, work: impl Fn() -> Result<T>) -> u64 {
    let before = internals::counts(gpu).replays;
    assert_eq!(work(), gpu.profile(&work).0);
    internals::counts(gpu).replays - before
}

fn random(shape: &[usize], seed: u64) -> Value {
    floats(&Random::new(seed).array(shape))
}

/// Its sizes follow from its input's.
fn convolutional() -> Graph {
    let weight = random(&[3, 3, 3, 3], 0).to_vec().unwrap();
    (Graph::new().input("x", FLOAT, &[-1, 3, 20, 20]).floats("w", &[3, 3, 3, 3], &weight))
        .node(node("a = Conv x w").ints("pads", &[1; 4]))
        .node("b = Softmax a")
        .node("shape = Shape x")
        .node("zeros = ConstantOfShape shape")
        .node("y = Max b zeros")
        .output("y", FLOAT)
        .output("shape", INT64)
}

#[test]
fn a_second_run_replays_and_other_shapes_are_recorded_anew() {
    let (gpu, model) = load_alone(convolutional());
    let replays = [1, 1, 2, 1, 2].into_iter().zip(1..).map(|(images, seed)| {
        let x = random(&[images, 3, 20, 20], seed);
        replays_in(&gpu, || {
            let outputs = model.run([("x", &x)])?;
            Ok((read::<f32>(&outputs, "y"), read::<i64>(&outputs, "shape")))
        })
    });
    assert_eq!(Vec::from_iter(replays), [0, 1, 0, 1, 1]);
}

#[test]
fn threads_replay_one_model_and_keep_their_outputs() {
    let (gpu, model) = load_alone(convolutional());
    on_threads(4, |thread| {
        let inputs =
            (0..8).map(|round| random(&[1 + round % 2, 3, 20, 20], (8 * thread + round) as u64));
        let runs: Vec<_> = inputs.map(|x| (model.run([("x", &x)]).unwrap(), x)).collect();
        for (outputs, x) in runs {
            assert_eq!(Ok(read::<f32>(&outputs, "y")), gpu.profile(|| y_of(&model, x)).0);
        }
    });
    assert!(internals::counts(&gpu).replays >= 24);
}

#[test]
fn a_plan_is_cut_where_a_size_depends_on_data() {
    let graph = (Graph::new().input("x", FLOAT, &[2000]).node("kept = Relu x"))
        .node("places = NonZero kept")
        .node("picked = Gather kept places")
        .node("y = Sqrt picked");
    let (gpu, model) = load_alone(graph.output("y", FLOAT));
    let replays = [1500, 1500, 1500, 1400, 1500].into_iter().zip(1..).map(|(kept, scale)| {
        let x: Vec<_> = (0..2000).map(|index| (scale * (kept - index)) as f32).collect();
        replays_in(&gpu, || y_of::<f32>(&model, vector(&x)))
    });
    // The first run finds the cut, and so records only what follows it.
    assert_eq!(Vec::from_iter(replays), [0, 1, 2, 1, 2]);
}

#[test]
fn small_inputs_on_the_host_may_change_whether_they_are_data_or_sizes() {
    let table = random(&[50, 40], 1).to_vec().unwrap();
    let graph = (Graph::new().input("ids", INT64, &[1, 30]).input("sizes", INT64, &[2]))
        .floats("table", &[50, 40], &table)
        .integers("flat", &[1], &[-1])
        .node("row = Reshape ids flat")
        .node("vectors = Gather table row")
        .node("shaped = Reshape vectors sizes")
        .node("y = Softmax shaped");
    let (gpu, model) = load_alone(graph.output("y", FLOAT));
    let run = |first: i64, rows: i64| {
        let ids = Value::from_slice([1, 30], &Vec::from_iter(first..first + 30))?;
        model.run([("ids", ids), ("sizes", vector(&[rows, -1]))])?.get("y")?.to_vec::<f32>()
    };
    let cases = [(0, 30), (1, 30), (2, 30), (3, 20), (4, 20), (40, 20), (5, 30)];
    let replays = cases.map(|(first, rows)| replays_in(&gpu, || run(first, rows)));
    assert_eq!(replays[2..], [2, 1, 2, 2, 2]);
    assert!(matches!(run(40, 20), Err(Error::InvalidData { .. })));
}

#[test]
fn a_photo_travels_as_bytes_and_outputs_are_read_into_slices() {
    let graph = Graph::new().input("x", UINT8, &[-1]).node(node("y = Cast x").int("to", FLOAT));
    let (gpu, model) = load_alone(graph.output("y", FLOAT).output("x", UINT8));
    let bytes: Vec<_> = (0..1 << 18).map(|index| (index % 251) as u8).collect();
    let (photo, mut y, mut x) = (vector(&bytes), vec![0.0f32; 1 << 18], vec![0u8; 1 << 18]);
    assert_eq!(photo.to_vec::<u8>().unwrap(), bytes);

    gpu.reset_peak_memory();
    drop(on_device(&gpu, &photo));
    assert_eq!(gpu.memory().peak, 6 << 18, "the bytes, their staging and the integers");

    let outputs = model.run([("x", photo)]).unwrap();
    outputs.get("y").unwrap().read_into(&mut y).unwrap();
    outputs.get("x").unwrap().read_into(&mut x).unwrap();
    assert!(x == bytes && y.into_iter().eq(bytes.into_iter().map(f32::from)));
    assert_refused!(outputs.get("x").unwrap().read_into(&mut [0u8]), Shape, ["holds 1"]);
}
