use std::path::Path;

use inbounds::nn::Weights;
use inbounds::ops::{self, NmsRotated};
use inbounds::{Gpu, GpuOptions};
use serde_json::Value;

use crate::operators::rotated::nms::Scene;
use crate::operators::rotated::roi::{ADAPTIVE, Align, random_rois};
use crate::operators::rotated::{CONVENTIONS, table};
use crate::support::{Array, Random, gpu, open, tiny_limits};

#[test]
#[ignore = "slow"]
fn twelve_thousand_rotated_boxes_fit_16_mib() {
    let gpu = open(GpuOptions::new().memory_budget(16 << 20));
    for fast in [false, true] {
        let scene = Scene { fast, ..Scene::random(&mut Random::new(1), 12_000, 400.0, 0.7) };
        assert!(scene.run(&gpu) == scene.expected());
    }
}

#[test]
#[ignore = "slow"]
fn rotated_rois_on_large_maps() {
    let random = &mut Random::new(2);
    let map = [2, 2, 200, 304];
    let (input, rois) = (random.array(map), random_rois(random, 100, map, 1.0));
    for (size, ratio) in [([1, 1], None), ([7, 7], None), ([1, 2], Some(128))] {
        // A bin's mean is small, so larger values keep the tolerance meaningful.
        Align { size, ratio, ..ADAPTIVE }.check(&[gpu()], &input.map(|v| 64.0 * v), &rois);
    }
    let rois = table(&[[0.0, 65_530.3, 2.0, 9.0, 4.0, 20.0], [0.0, 3e4, 2.0, 8e4, 1.5, 0.001]]);
    Align { size: [2, 999], ..ADAPTIVE }.check(&[gpu()], &random.array([1, 1, 4, 65_536]), &rois);
}

fn replay(gpu: &Gpu, op: &str, case: &Weights) -> inbounds::Result<()> {
    let params: Value = serde_json::from_str(&case.metadata()["params"]).unwrap();
    let in_radians = usize::from(params["angle_unit"] == "radians");
    let angles =
        CONVENTIONS[2 * in_radians + usize::from(params["angle_direction"] != "clockwise")];
    let input = |name: &str| case.tensor(gpu, &format!("in.{name}"));
    let want = |name: &str| {
        let values = case.to_vec::<f32>(name).unwrap().into_iter().map(f64::from);
        Array::new(case.shape(name).unwrap(), values.collect())
    };
    match op {
        "box_iou_rotated" => {
            let iou = ops::box_iou_rotated(&input("a")?, &input("b")?, angles)?;
            want("want.iou").assert_matches(&iou, op);
        }
        "nms_rotated" => {
            let options = NmsRotated::new(params["iou_threshold"].as_f64().unwrap(), angles);
            let classes = input("classes").ok();
            let options = classes.iter().fold(options, NmsRotated::classes);
            let keep = ops::nms_rotated(&input("boxes")?, &input("scores")?, options)?;
            assert_eq!(keep.to_vec::<i32>()?, case.to_vec::<i32>("want.keep")?);
        }
        _ => {
            let size = [0, 1].map(|axis| params["output_size"][axis].as_u64().unwrap() as usize);
            let ratio = params["sampling_ratio"].as_u64().map(|ratio| ratio as usize);
            let align =
                Align { size, scale: params["spatial_scale"].as_f64().unwrap(), ratio, angles };
            let map = input("input")?.tracked();
            let output = ops::roi_align_rotated(&map, &input("rois")?, align.options())?;
            want("want.output").assert_matches(&output, op);
            let gradients = output.backward_with(&input("grad_output")?)?;
            want("want.grad_input").assert_matches(gradients.get(&map).unwrap(), op);
        }
    }
    Ok(())
}

#[test]
#[ignore = "slow"]
fn the_rotated_case_files_pass_with_tiny_limits() {
    // At the usual 96 loop steps, each bin of each ROI would take dozens of launches.
    let mut limits = tiny_limits();
    limits.loop_steps = 2048;
    let gpu = open(GpuOptions::new().limits(limits));
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    for op in ["box_iou_rotated", "nms_rotated", "roi_align_rotated"] {
        for path in cases.join(op).read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            println!("{}", path.display());
            replay(&gpu, op, &Weights::open(&path).unwrap()).unwrap();
        }
    }
}
