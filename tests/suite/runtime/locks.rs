//! The application's logger may block, panic or use the library. Each case has a process of its
//! own, since a process has one logger, and a failure here is a hang.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Barrier, Mutex, OnceLock};
use std::time::Duration;

use inbounds::ops::{self, Conv2d, RoiAlign};
use inbounds::{Gpu, GpuOptions, Tensor};

use crate::support::{is_child, run_as_child};

static GPU: OnceLock<Gpu> = OnceLock::new();
static HEARD: AtomicUsize = AtomicUsize::new(0);
static SINK: Mutex<()> = Mutex::new(());

/// Does this for each of the library's messages, once the device is open.
struct Logger(fn(&Gpu));

impl log::Log for Logger {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        if let (Some(gpu), "inbounds") = (GPU.get(), record.target()) {
            HEARD.fetch_add(1, Ordering::Relaxed);
            self.0(gpu);
        }
    }

    fn flush(&self) {}
}

fn in_child(name: &str, logger: Option<fn(&Gpu)>, options: GpuOptions, case: fn(&'static Gpu)) {
    if !is_child() {
        run_as_child(&format!("runtime::locks::{name}"), &[]);
        return;
    }
    std::thread::spawn(|| {
        std::thread::sleep(Duration::from_secs(120));
        std::process::abort()
    });
    if let Some(logger) = logger {
        log::set_logger(Box::leak(Box::new(Logger(logger)))).unwrap();
        log::set_max_level(log::LevelFilter::Warn);
    }
    let gpu = GPU.get_or_init(|| Gpu::with_options(options).unwrap());
    case(gpu);
    assert_works(gpu);
    assert!(logger.is_none() || HEARD.load(Ordering::Relaxed) > 0, "nothing was logged");
}

fn assert_works(gpu: &Gpu) {
    let sum = ops::sum_all(&Tensor::full(gpu, [4], 1f32).unwrap()).unwrap();
    assert_eq!(sum.to_scalar::<f32>().unwrap(), 4.0);
}

/// Records a call that the device will warn of.
fn invalid_roi(gpu: &Gpu) -> Tensor {
    let map = Tensor::full(gpu, [1, 1, 8, 8], 1f32).unwrap();
    let rois = Tensor::from_slice(gpu, [1, 5], &[0.0, f32::NAN, 0.0, 4.0, 4.0]).unwrap();
    ops::roi_align(&map, &rois, RoiAlign::new([1, 1])).unwrap()
}

fn read_invalid_roi(gpu: &Gpu) {
    assert_eq!(invalid_roi(gpu).to_vec::<f32>().unwrap(), [0.0]);
}

/// The logger waits for another thread that computes, and then computes itself.
fn use_the_device(gpu: &Gpu) {
    std::thread::scope(|scope| scope.spawn(|| assert_works(gpu)).join().unwrap());
    assert_works(gpu);
    gpu.trim_memory().unwrap();
    // A failure above would be taken for the logger's own panic.
    HEARD.fetch_add(1000, Ordering::Relaxed);
}

fn assert_the_logger_finished() {
    let heard = HEARD.load(Ordering::Relaxed);
    assert_eq!(heard / 1000, heard % 1000);
}

#[test]
fn a_logger_may_use_the_device() {
    in_child("a_logger_may_use_the_device", Some(use_the_device), GpuOptions::new(), |gpu| {
        read_invalid_roi(gpu);
        assert_the_logger_finished();
    });
}

#[test]
fn a_logger_may_use_the_device_while_memory_is_short() {
    let name = "a_logger_may_use_the_device_while_memory_is_short";
    in_child(name, Some(use_the_device), GpuOptions::new().memory_budget(4 << 20), |gpu| {
        drop((Tensor::zeros(gpu, [600_000]).unwrap(), invalid_roi(gpu)));
        // This waits for the pool's memory, while it holds the turn to allocate.
        Tensor::zeros(gpu, [500_000]).unwrap();
        assert_the_logger_finished();
    });
}

#[test]
fn a_logger_may_convolve_while_the_tuner_warns() {
    fn convolve(gpu: &Gpu) {
        let one = Tensor::full(gpu, [1; 4], 1f32).unwrap();
        assert_eq!(ops::conv2d(&one, &one, None, Conv2d::new()).unwrap().to_vec(), Ok(vec![1f32]));
    }
    let options = GpuOptions::new().tune(false).tuning_file(file!());
    let logger = |gpu: &Gpu| {
        convolve(gpu);
        use_the_device(gpu);
    };
    in_child("a_logger_may_convolve_while_the_tuner_warns", Some(logger), options, |gpu| {
        convolve(gpu);
        assert_the_logger_finished();
    });
}

#[test]
fn a_logger_that_panics_costs_only_its_message() {
    let name = "a_logger_that_panics_costs_only_its_message";
    in_child(name, Some(|_| panic!("the pipe is closed")), GpuOptions::new(), read_invalid_roi);
}

/// Another thread holds the log's sink throughout, and is the one that comes across the warning.
fn while_another_thread_holds<G>(gpu: &Gpu, sink: fn() -> G) {
    let (output, settled) = (invalid_roi(gpu), Barrier::new(2));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let _sink = sink();
            assert_works(gpu);
            settled.wait();
            std::thread::sleep(Duration::from_millis(300));
            assert_works(gpu);
        });
        settled.wait();
        assert_eq!(output.to_vec::<f32>().unwrap(), [0.0]);
    });
}

#[test]
fn a_thread_may_compute_while_it_holds_the_logger_s_lock() {
    let name = "a_thread_may_compute_while_it_holds_the_logger_s_lock";
    in_child(name, Some(|_| drop(SINK.lock())), GpuOptions::new(), |gpu| {
        while_another_thread_holds(gpu, || SINK.lock());
    });
}

#[test]
fn a_thread_may_compute_while_it_holds_stderr() {
    in_child("a_thread_may_compute_while_it_holds_stderr", None, GpuOptions::new(), |gpu| {
        assert_works(gpu);
        let locked = std::io::stderr().lock();
        let warner = std::thread::spawn(|| read_invalid_roi(gpu));
        while gpu.invalid_roi_count() == 0 {
            std::thread::sleep(Duration::from_millis(10));
        }
        assert_works(gpu);
        assert!(!warner.is_finished(), "it has yet to write its warning");
        drop(locked);
        warner.join().unwrap();
    });
}

#[test]
fn the_warning_of_a_thread_that_has_ended_is_still_given() {
    let name = "the_warning_of_a_thread_that_has_ended_is_still_given";
    in_child(name, Some(|_| ()), GpuOptions::new(), |gpu| {
        let output = std::thread::spawn(|| invalid_roi(gpu)).join().unwrap();
        assert_eq!(output.to_vec::<f32>().unwrap(), [0.0]);
    });
}

#[test]
fn a_call_from_inside_wgpu_is_refused_where_it_would_hang() {
    static REFUSALS: Mutex<Vec<String>> = Mutex::new(Vec::new());
    struct Flushing;
    impl log::Log for Flushing {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }

        fn log(&self, record: &log::Record<'_>) {
            // This stands for an application's callback, which a submission may or may not run.
            if record.args().to_string() == "Queue::submit" {
                let refusal = GPU.get().unwrap().flush().unwrap_err();
                REFUSALS.lock().unwrap().push(refusal.to_string());
            }
        }

        fn flush(&self) {}
    }
    let name = "a_call_from_inside_wgpu_is_refused_where_it_would_hang";
    in_child(name, None, GpuOptions::new(), |gpu| {
        log::set_logger(&Flushing).unwrap();
        log::set_max_level(log::LevelFilter::Trace);
        assert_works(gpu);
        assert!(REFUSALS.lock().unwrap()[0].contains("code that wgpu runs"));
    });
}
