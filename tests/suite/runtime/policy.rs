//! What differs between a card and a software driver, whichever this device is.

use std::collections::BTreeSet;

use inbounds::internals::Variant;
use inbounds::internals::kernels_needed_by;
use inbounds::ops::{self, Conv2d, RoiAlign, RoiPool};
use inbounds::{AdapterKind, Gpu, GpuOptions, Tensor};

use crate::catalogue::{SMALL, samples};
use crate::support::{Array, default_limits, gpu, open_as};

fn device(kind: AdapterKind) -> Gpu {
    open_as(kind, GpuOptions::new().check(false).limits(default_limits()))
}

#[test]
fn every_operator_is_right_under_each_policy_on_the_variants_listed_for_it() {
    let [card, software] = [AdapterKind::Discrete, AdapterKind::Software].map(|kind| {
        let gpu = device(kind);
        let run = || {
            samples(11, SMALL).for_each(|sample| drop(sample.check(sample.run(&gpu))));
            // The samples' layers are too narrow for tiles.
            let [x, weight] = [[1, 64, 16, 16], [64, 64, 1, 1]]
                .map(|shape| Tensor::full(&gpu, shape, 1.0f32).unwrap());
            let sums = ops::conv2d(&x, &weight, None, Conv2d::new()).unwrap();
            assert_eq!(sums.to_vec::<f32>().unwrap(), [64.0; 64 * 256]);
        };
        let listed: BTreeSet<_> = Variant::all_for(&gpu).iter().map(Variant::name).collect();
        let used = kernels_needed_by(run);
        assert!(used.is_subset(&listed), "{kind}: {:?}", used.difference(&listed));
        used
    });
    let has = |used: &BTreeSet<String>, part: &str| used.iter().any(|name| name.contains(part));
    assert!(
        ["conv/tiled", "conv/weight_tiled", "product/tiled"].iter().all(|name| has(&card, name)),
        "{card:?}"
    );
    assert!(
        !["subgroup_size=4", "subgroup_size=8", "wide=1", " narrow"]
            .iter()
            .any(|part| has(&card, part))
    );
    assert!(has(&software, "conv/weight_direct") && !has(&software, "tiled"));
}

#[test]
fn adaptive_roi_align_is_relaunched_only_where_the_driver_caps_loops() {
    let gpu = device(AdapterKind::Discrete);
    // One bin takes 120,000 steps, which is past the cap.
    let map = Tensor::full(&gpu, [1, 1, 300, 400], 0.7f32).unwrap();
    let rois = Tensor::from_slice(&gpu, [1, 5], &[0.0f32, 0.0, 0.0, 400.0, 300.0]).unwrap();
    let (output, profile) = gpu.profile(|| ops::roi_align(&map, &rois, RoiAlign::new([1, 1])));
    Array::new([1; 4], vec![0.7]).assert_matches(&output.unwrap(), "the mean");
    let mut kernels = profile.calls().iter().flat_map(|call| &call.kernels);
    let launches = kernels.find(|kernel| kernel.name.starts_with("roi/forward")).unwrap().launches;
    let is_capped = gpu.limits().loop_steps < 65_535;
    assert_eq!(launches > 1, is_capped, "{profile}");
    assert!(!is_capped || gpu.adapter().name.contains("llvmpipe"));
}

/// Equal terms all round the same way. No cap on loops ends these sums early.
#[test]
fn long_sums_stay_within_the_tolerance_however_long_loops_may_be() {
    const LEN: usize = 200_000;
    let (gpu, term) = (gpu(), 0.7f32);
    let full = |shape: &[usize]| Tensor::full(gpu, shape, term).unwrap();
    let expect = |got: inbounds::Result<Tensor>, times: usize, what: &str| {
        let got = ops::max(&got.unwrap(), [0, 1, 2, 3]).unwrap();
        Array::new([], vec![f64::from(term) * times as f64]).assert_matches(&got, what);
    };

    let (line, one) = (full(&[1, 1, 1, LEN]), full(&[1; 4]));
    let whole = Tensor::from_slice(gpu, [1, 5], &[0.0, 0.0, 0.0, LEN as f32, 1.0]).unwrap();
    expect(ops::roi_align(&line, &whole, RoiAlign::new([1, 1])), 1, "a long bin");
    for ratio in [9_000, 65_536] {
        let sampled = RoiAlign::new([1, 1]).sampling_ratio(ratio);
        expect(ops::roi_align(&line, &whole, sampled), 1, "many samples");
    }
    let average = RoiPool::new([1, 1]).mode(ops::PoolMode::Average);
    expect(ops::roi_pool(&line, &whole, average), 1, "a long pooled bin");
    let crop = [[0, 0, LEN as i32, 1]];
    expect(ops::resized_crops(&full(&[1, 1, LEN]), &crop, [1, 1]), 1, "a long crop");
    expect(ops::avg_pool2d(&line, ops::Pool2d::new([1, LEN])), 1, "a long window");

    // Every bin of every ROI adds to one cell.
    let (count, size) = (LEN / 49, [7, 7]);
    let (rois, upstream) = (Tensor::zeros(gpu, [count, 5]).unwrap(), full(&[count, 1, 7, 7]));
    expect(ops::roi_pool_backward(&upstream, &one, &rois, RoiPool::new(size)), 49 * count, "pool");
    let align = RoiAlign::new(size);
    expect(ops::roi_align_backward(&upstream, [1; 4], &rois, align), 49 * count, "align");
    let angles = ops::Angles::new(ops::AngleUnit::Degrees, ops::AngleDirection::Clockwise);
    let rows = [0.0f32, 0.5, 0.5, 0.5, 0.5, 20.0].repeat(count);
    let rois = Tensor::from_slice(gpu, [count, 6], &rows).unwrap();
    let rotated = ops::RoiAlignRotated::new(size, angles);
    let gradient = ops::roi_align_rotated_backward(&upstream, [1; 4], &rois, rotated);
    expect(gradient, 49 * count, "rotated align");
}
