//! Tuning with every method in the running, which compiles them all.

use inbounds::internals::tried_methods;
use inbounds::{GpuOptions, Precision};

use crate::operators::conv::definition::{LAYER, Layer};
use crate::support::{open, with_warnings};

#[test]
#[ignore = "slow"]
fn the_tuner_finds_every_method_right() {
    let layer = Layer {
        channels: 70,
        filters: 45,
        size: [19, 23],
        kernel: [3, 3],
        padding: [1; 4],
        ..LAYER
    };
    let (case, options) = (layer.with_data(1), GpuOptions::new().check(false).tune(true));
    let (exact, half) = (open(options.clone()), open(options.precision(Precision::F16)));
    let ((), warnings) = with_warnings(|| {
        case.check(&exact, "tuning");
        layer.apply(&case.inputs.each_ref().map(|array| array.upload(&half))).unwrap();
    });
    assert_eq!(warnings, [""; 0]);
    assert!(!tried_methods(&exact).is_empty() && !tried_methods(&half).is_empty());
}
