//! A child forked after a device was opened.

use inbounds::{Error, Gpu, Tensor, ops};

use crate::support::{gpu, is_child, run_as_child};

/// Runs `work` in a forked child, and returns its status: 0 if `work` returned true within a minute.
#[allow(unsafe_code)]
fn forked(work: impl FnOnce() -> bool) -> i32 {
    let mut status = -1;
    // SAFETY: the child never returns to the test harness, and glibc's allocator survives a fork.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            let passed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            libc::_exit(i32::from(!passed.unwrap_or(false)));
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    status
}

#[test]
fn a_forked_child_gets_an_error_at_once_and_the_parent_goes_on() {
    if !is_child() {
        let name = "runtime::fork::a_forked_child_gets_an_error_at_once_and_the_parent_goes_on";
        run_as_child(name, &[]);
        return;
    }
    // Before any device is opened, a child may open its own.
    assert_eq!(forked(|| Gpu::new().is_ok()), 0);

    let own = Gpu::new().unwrap();
    let tensor = ops::relu(&Tensor::full(&own, [1, 1, 9, 9], 2f32).unwrap()).unwrap();
    let reading = tensor.start_read::<f32>().unwrap();
    let shared = Tensor::full(gpu(), [1 << 20], 1f32).unwrap();
    std::thread::scope(|scope| {
        // This thread often holds a lock at the moment of a fork.
        let busy =
            scope.spawn(|| (0..300).try_for_each(|_| ops::sum_all(&shared)?.is_ready().map(drop)));
        loop {
            let calls =
                || [gpu().flush(), gpu().trim_memory(), Tensor::zeros(gpu(), [9]).map(drop)];
            assert_eq!(forked(|| calls().iter().all(is_refused)), 0);
            if busy.is_finished() {
                break busy.join().unwrap().unwrap();
            }
        }
    });

    let mut held = Some((own, tensor, reading));
    let status = forked(|| {
        let (own, tensor, reading) = held.take().unwrap();
        let results = [
            ops::conv2d(&tensor, &tensor, None, ops::Conv2d::new()).map(drop),
            tensor.to_vec::<f32>().map(drop),
            tensor.is_ready().map(drop),
            reading.wait().map(drop),
            own.synchronize(),
            Gpu::new().map(drop),
        ];
        // Closing the device would wait for threads that the child does not have.
        drop((own, tensor));
        results.iter().all(is_refused) && Gpu::adapters().is_empty()
    });
    assert_eq!(status, 0);
    assert_eq!(held.unwrap().2.wait().unwrap(), [2.0; 81]);
}

fn is_refused(result: &inbounds::Result<()>) -> bool {
    matches!(result, Err(error @ Error::Forked { .. }) if error.to_string().contains("forked"))
}
