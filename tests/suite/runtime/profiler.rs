//! The profiler, on both of its clocks.

use std::time::{Duration, Instant};

use inbounds::internals::{lose_device, submissions, with_fake_clock};
use inbounds::ops::{self, Conv2d};
use inbounds::{AdapterKind, Clock, Error, Gpu, GpuOptions, Profile, Tensor};

use crate::support::{Random, bits, gpu, gpus, open};

fn ops_of(profile: &Profile) -> Vec<&str> {
    profile.calls().iter().map(|call| call.op).collect()
}

/// Without the checker, whose fills are launches too.
fn own_gpu() -> Gpu {
    open(GpuOptions::new().check(false))
}

#[test]
fn calls_come_in_order_with_their_kernels_and_the_same_results() {
    for gpu in gpus() {
        let mut random = Random::new(1);
        let [input, weight] = [[2, 5, 19, 23], [7, 5, 1, 1]].map(|s| random.array(s).upload(gpu));
        let network = || {
            let features = ops::conv2d(&input, &weight, None, Conv2d::new()).unwrap();
            let twice = ops::relu(&ops::relu(&features).unwrap()).unwrap();
            bits(&ops::add(&twice, &features).unwrap())
        };
        let plain = network();
        let start = Instant::now();
        let (profiled, profile) = gpu.profile(network);
        assert!(!profile.total().is_zero() && profile.total() < 2 * start.elapsed(), "{profile}");
        assert_eq!(profiled, plain);
        assert_eq!(ops_of(&profile), ["conv2d", "relu", "relu", "add"]);
        assert!(profile.calls()[0].kernels.iter().any(|kernel| kernel.name.starts_with("conv/")));
        let launches = profile.calls()[1].kernels.iter().map(|kernel| kernel.launches).max();
        assert_eq!(launches > Some(1), gpu != self::gpu(), "only tiny limits split: {profile}");
    }
}

#[test]
fn timestamps_are_used_where_they_work() {
    let gpu = own_gpu();
    let input = Tensor::zeros(&gpu, [1 << 16]).unwrap();
    // On a busy machine a wait can be so late that the timestamps look wrong, so this retries.
    let stamped = (0..20).any(|_| gpu.profile(|| ops::relu(&input)).1.clock() == Clock::Timestamps);
    let offered = gpu.adapter().features.iter().any(|name| name == "TIMESTAMP_QUERY");
    // Some real drivers offer timestamps that do not work.
    let may_be_broken = gpu.adapter().kind != AdapterKind::Software;
    assert!(stamped == offered || (offered && may_be_broken));
}

#[test]
fn missing_or_absurd_timestamps_give_way_to_wall_time() {
    const MS: u64 = 1_000_000;
    let gpu = own_gpu();
    let input = Tensor::zeros(&gpu, [8]).unwrap();
    let (wall, sane) = (Duration::from_millis(200), Some([5, 5 + 150 * MS]));
    let times = |first, second| {
        let twice = || gpu.profile(|| ops::relu(&ops::relu(&input)?));
        let (_, profile) = with_fake_clock(&[(wall, first), (wall, second)], twice);
        assert!(profile.to_string().ends_with(&profile.clock().to_string()), "{profile}");
        (profile.clock(), [0, 1].map(|call| profile.calls()[call].time.as_millis()))
    };
    assert_eq!(times(sane, sane), (Clock::Timestamps, [150, 150]));
    assert_eq!(times(Some([7, 7]), sane), (Clock::Timestamps, [0, 150]), "a coarse clock");
    let absurd_clocks = [
        ("missing", None),
        ("zero", Some([0, 0])),
        ("a start of zero", Some([0, 150 * MS])),
        ("backwards", Some([150 * MS, 5])),
        ("longer than the wait", Some([5, 300 * MS])),
        ("enormous", Some([5, u64::MAX])),
    ];
    for (what, absurd) in absurd_clocks {
        assert_eq!(times(sane, absurd), (Clock::Wall, [200, 200]), "{what}");
    }
    for (what, absurd) in [("standing still", Some([7, 7])), ("slow", Some([5, 2 * MS]))] {
        assert_eq!(times(absurd, absurd), (Clock::Wall, [200, 200]), "{what}");
    }
}

#[test]
fn the_table_has_each_call_and_the_totals() {
    let gpu = own_gpu();
    let input = Tensor::zeros(&gpu, [8]).unwrap();
    let work = || ops::relu(&ops::add(&ops::relu(&input)?, &input)?);
    let readings = [1000, 6000, 1000].map(|micros| (Duration::from_micros(micros), None));
    let (_, profile) = with_fake_clock(&readings, || gpu.profile(work));
    let [relu, add] = [0, 1].map(|call| &profile.calls()[call].kernels[0].name);
    let table = format!(
        " call  operator         ms  kernel ms  kernel
    1  relu          1.000      1.000  {relu}
    2  add           6.000      6.000  {add}
    3  relu          1.000      1.000  {relu}

calls  operator         ms      share
    1  add           6.000      75.0%
    2  relu          2.000      25.0%
    3  total         8.000  by wall time"
    );
    assert_eq!(profile.to_string(), table);
    assert_eq!(gpu.profile(|| ()).1.to_string(), "no kernel was launched");
}

#[test]
fn a_profile_sees_its_own_thread_and_device_and_all_of_a_nested_one() {
    let [gpu, other] = gpus();
    let [here, there] = [gpu, other].map(|gpu| Tensor::zeros(gpu, [8]).unwrap());
    let (inner, outer) = gpu.profile(|| {
        ops::relu(&here).unwrap();
        std::thread::scope(|scope| drop(scope.spawn(|| ops::softmax(&here, 0).unwrap())));
        ops::softmax(&there, 0).unwrap();
        gpu.profile(|| ops::add(&here, &here).unwrap()).1
    });
    assert_eq!((ops_of(&outer), ops_of(&inner)), (vec!["relu", "add"], vec!["add"]));
}

#[test]
fn work_is_batched_again_after_a_profile_even_one_that_panicked() {
    let gpu = own_gpu();
    let input = Tensor::zeros(&gpu, [8]).unwrap();
    let panicking = std::panic::AssertUnwindSafe(|| gpu.profile(|| panic!("the user's own")));
    assert!(std::panic::catch_unwind(panicking).is_err());
    let before = submissions(&gpu);
    for _ in 0..10 {
        ops::relu(&input).unwrap();
    }
    assert_eq!(submissions(&gpu), before);
}

#[test]
fn a_lost_device_is_the_error_of_the_profiled_call() {
    let gpu = own_gpu();
    let input = Tensor::zeros(&gpu, [8]).unwrap();
    let (result, profile) = gpu.profile(|| {
        ops::relu(&input)?;
        lose_device(&gpu);
        ops::add(&input, &input)
    });
    assert!(matches!(result, Err(Error::DeviceLost { .. })), "{result:?}");
    assert_eq!(ops_of(&profile), ["relu"]);
}
