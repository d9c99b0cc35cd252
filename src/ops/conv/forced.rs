//! Lets tests and benchmarks run every method, whichever the heuristic would choose.

use std::cell::RefCell;

use super::choice::Problem;
use super::method::Method;
use crate::Gpu;

#[derive(Default)]
struct Forcing {
    wanted: String,
    offered: Vec<String>,
}

thread_local! {
    static FORCING: RefCell<Option<Forcing>> = const { RefCell::new(None) };
}

/// Runs `work` with the method `name` for each of its convolutions that has one of that name.
/// Also returns the names of all the methods that they have.
pub fn with_conv_method<T>(name: &str, work: impl FnOnce() -> T) -> (T, Vec<String>) {
    FORCING.set(Some(Forcing { wanted: name.into(), ..Forcing::default() }));
    let result = work();
    (result, FORCING.take().unwrap_or_default().offered)
}

pub(super) fn method_for(problem: &Problem, gpu: &Gpu) -> Option<Method> {
    FORCING.with_borrow_mut(|forcing| {
        let Forcing { wanted, offered } = forcing.as_mut()?;
        let candidates = problem.candidates(gpu);
        for name in candidates.iter().map(Method::to_string) {
            if !offered.contains(&name) {
                offered.push(name);
            }
        }
        candidates.into_iter().find(|method| method.to_string() == *wanted)
    })
}
