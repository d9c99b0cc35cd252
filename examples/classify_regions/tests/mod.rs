//! Tests of this example.

mod job;
mod photos;

/// Asserts that `result` is an error that says `words`.
#[track_caller]
fn assert_fails<T>(result: anyhow::Result<T>, words: &str) {
    let Err(error) = result else { panic!("it succeeded, but should say {words:?}") };
    assert!(format!("{error:#}").contains(words), "{error:#} does not say {words:?}");
}
