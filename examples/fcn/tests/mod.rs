//! Tests of this example, and of what the segmentation examples share.

mod command;
mod data;
mod masks;
mod score;

/// Asserts that `result` is an error that says all of `words`.
#[track_caller]
fn assert_fails<T>(result: anyhow::Result<T>, words: &[&str]) {
    let Err(error) = result else { panic!("it succeeded, but should say {words:?}") };
    let text = format!("{error:#}");
    assert!(words.iter().all(|word| text.contains(word)), "{text} does not say {words:?}");
}
