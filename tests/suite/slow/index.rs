//! The operators that move elements, on a detector's sizes and past a binding.

use inbounds::Tensor;
use inbounds::ops::{self, Resize};

use crate::operators::index::check_top_k;
use crate::support::gpu;

#[test]
#[ignore = "slow"]
fn twelve_thousand_of_over_a_million_scores() {
    check_top_k(gpu(), &[1_170_000], 12_000);
    check_top_k(gpu(), &[3, 70_000], 40_000);
    check_top_k(gpu(), &[70_000, 21], 2);
}

#[test]
#[ignore = "slow"]
fn a_tensor_larger_than_a_binding() {
    const ROWS: usize = 6001;
    const COLUMNS: usize = 5807;
    const LAST: i32 = (ROWS * COLUMNS - 1) as i32;
    let input =
        Tensor::from_slice(gpu(), [ROWS, COLUMNS], &(0..=LAST).collect::<Vec<_>>()).unwrap();
    let read = |tensor: inbounds::Result<Tensor>| tensor.unwrap().to_vec::<i32>().unwrap();

    let transposed = read(ops::permute(&input, [1, 0]));
    let expected = (0..COLUMNS).flat_map(|x| (0..ROWS).map(move |y| (y * COLUMNS + x) as i32));
    assert!(transposed.into_iter().eq(expected));

    let flat = input.reshape([input.len()]).unwrap();
    let picks = [LAST, 0, LAST / 2, LAST];
    assert_eq!(
        read(ops::gather(&flat, 0, &Tensor::from_slice(gpu(), [4], &picks).unwrap())),
        picks
    );
    assert_eq!(read(ops::top_k(&flat, 3).map(|(_, indices)| indices)), [LAST, LAST - 1, LAST - 2]);
    let corners = [0, COLUMNS / 2].map(|x| [0, ROWS / 2].map(|y| (y * COLUMNS + x) as i32));
    let expected = [corners[0][0], corners[1][0], corners[0][1], corners[1][1]];
    assert_eq!(read(ops::resize(&input, 2, Resize::Nearest)), expected);
}
