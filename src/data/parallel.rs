//! Reading many files on all cores.

use std::sync::atomic::{AtomicBool, Ordering};

/// Each thread may hold a very large photo.
const MOST_THREADS: usize = 8;

/// What `read` gives for each of `items`, in order. After an error no more are started.
pub fn map<I: Sync, T: Send, E: Send>(
    items: &[I],
    read: impl Fn(&I) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    let has_failed = AtomicBool::new(false);
    let read_part = |part: &[I]| -> Result<Vec<T>, E> {
        let wanted = part.iter().take_while(|_| !has_failed.load(Ordering::Relaxed));
        wanted
            .map(&read)
            .collect::<Result<_, _>>()
            .inspect_err(|_| has_failed.store(true, Ordering::Relaxed))
    };
    std::thread::scope(|scope| {
        let start =
            |part| (part, std::thread::Builder::new().spawn_scoped(scope, move || read_part(part)));
        let parts = Vec::from_iter(items.chunks(items.len().div_ceil(threads).max(1)).map(start));
        let mut all = Vec::with_capacity(items.len());
        for (part, thread) in parts {
            all.extend(match thread {
                Ok(thread) => {
                    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?
                }
                Err(_) => read_part(part)?,
            });
        }
        Ok(all)
    })
}
