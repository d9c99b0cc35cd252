use inbounds::GpuOptions;

use crate::operators::rotated::nms::Scene;
use crate::operators::rotated::roi::{ADAPTIVE, Align, random_rois};
use crate::operators::rotated::table;
use crate::support::{Random, gpu, open};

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
