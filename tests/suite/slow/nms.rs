use std::collections::HashMap;

use inbounds::GpuOptions;

use crate::operators::nms::Scene;
use crate::support::{Random, indices, open};

const BUDGET: u64 = 128 << 20;

/// Greedy NMS for boxes of under 32 a side, which can only meet those in the cells around them.
fn expected(scene: &Scene) -> Vec<usize> {
    let mut cells: HashMap<[i32; 2], Vec<usize>> = HashMap::new();
    let mut keep = scene.ranking();
    keep.retain(|&candidate| {
        let [x, y, ..] = scene.boxes[candidate].map(|value| (value / 32.0).floor() as i32);
        let around = indices([3, 3]).map(|[i, j]| [x + i as i32 - 1, y + j as i32 - 1]);
        let mut rivals = around.filter_map(|cell| cells.get(&cell)).flatten();
        let is_kept = !rivals.any(|&kept| scene.conflict(kept, candidate));
        drop(rivals);
        if is_kept {
            cells.entry([x, y]).or_default().push(candidate);
        }
        is_kept
    });
    keep
}

#[test]
#[ignore = "slow"]
fn two_hundred_thousand_boxes_fit_128_mib() {
    let gpu = open(GpuOptions::new().memory_budget(BUDGET));
    let scene = Scene::random(&mut Random::new(1), 200_000, 4000.0, 0.5);
    let keep = expected(&scene);
    assert!((150_000..199_000).contains(&keep.len()), "most survive, but not all");
    assert!(scene.run(&gpu) == keep);
}
