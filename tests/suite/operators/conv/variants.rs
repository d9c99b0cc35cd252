//! Every kernel variant, whichever one the heuristic would choose.

use inbounds::internals::Variant;
use inbounds::internals::{compiled_kernels, with_conv_method};

use super::definition::{LAYER, Layer};
use crate::support::{Random, gpu, gpus};

/// Layers that between them reach every unrolled run of taps and every depthwise patch.
fn layers(random: &mut Random) -> Vec<Layer> {
    let mut layer = |kernel: [usize; 2], stride: usize| Layer {
        images: random.pick(1..3),
        channels: random.pick(5..12),
        filters: random.pick(33..38),
        size: [kernel[0] + random.pick(1..6), kernel[1] + random.pick(6..14)],
        kernel,
        stride: [stride; 2],
        padding: [(); 4].map(|()| random.pick(0..3)),
        ..LAYER
    };
    let runs = [
        ([1, 1], 1),
        ([3, 2], 1),
        ([3, 3], 1),
        ([2, 3], 1),
        ([1, 8], 1),
        ([2, 5], 1),
        ([1, 7], 1),
        ([3, 3], 2),
        ([2, 7], 2),
    ];
    let mut layers: Vec<_> = runs.map(|(kernel, stride)| layer(kernel, stride)).into();
    layers.push(Layer { channels: 67, filters: 131, size: [3, 46], ..layer([1, 1], 1) });
    let patches =
        [[3, 3], [5, 5], [7, 7], [1, 1], [1, 2], [2, 1], [2, 2]].map(|kernel| (kernel, 1));
    for (kernel, stride) in patches.into_iter().chain([([3, 3], 2), ([5, 5], 2)]) {
        layers.push(Layer {
            groups: 5,
            channels: 1,
            filters: 1 + kernel[0] % 2,
            ..layer(kernel, stride)
        });
    }
    layers.push(Layer { channels: 3, filters: 2, ..layer([4, 4], 2) });
    layers
}

#[test]
fn every_variant_matches_the_definition() {
    let mut random = Random::new(7);
    for (seed, layer) in layers(&mut random).into_iter().enumerate() {
        let case = layer.with_data(seed as u64);
        let ((), mut methods) = with_conv_method("", || case.check(gpu(), "default"));
        if layer.filters <= 2 {
            methods.retain(|method| method == "depthwise");
        }
        for method in &methods {
            // Splitting is the same for all tiles of a family, so one of each is enough.
            let split = ["direct-12", "tiled-64x64", "depthwise"]
                .iter()
                .any(|family| method.contains(family));
            for gpu in &gpus()[..1 + usize::from(split)] {
                with_conv_method(method, || case.check(gpu, method));
            }
        }
    }

    // The f16 variants and the smooth activations have tests of their own.
    let is_plain = |name: &str| !name.contains("half=1") && !name.contains("smooth=1");
    let tested = compiled_kernels(gpu());
    let listed = Variant::all_for(gpu());
    let missed: Vec<_> = (listed.iter().map(Variant::name))
        .filter(|name| name.starts_with("conv/") && is_plain(name) && !tested.contains(name))
        .collect();
    assert!(missed.is_empty(), "never run: {missed:#?}");
}
