//! New sizes, and absurd ones.

use inbounds::ops::{self, Conv2d, ConvTranspose2d};
use inbounds::{Error, Tensor, internals};

use crate::catalogue::{ENTRIES, Size};
use crate::support::{Array, assert_refused, gpu, gpus};

#[test]
fn a_new_size_of_image_or_batch_compiles_nothing_for_any_operator() {
    let mut differences = Vec::new();
    for entry in ENTRIES {
        let needs = |gpu, images, side| {
            let sample = entry.sample(1, Size { images, side });
            let inputs = sample.upload(gpu).unwrap();
            internals::kernels_needed_by(|| drop(sample.call(gpu, &inputs).unwrap()))
        };
        let [whole, split] = gpus();
        let first = needs(whole, 1, 4);
        assert!(!first.is_empty());
        let others = [(whole, 0, 9), (whole, 5, 9), (whole, 2, 41), (split, 2, 9)];
        for (gpu, images, side) in others {
            let needed = needs(gpu, images, side);
            let mut differing: Vec<_> = needed.difference(&first).collect();
            // An empty batch may leave kernels for the first real one to compile.
            differing.extend(first.difference(&needed).filter(|_| images > 0));
            if !differing.is_empty() {
                differences.push(format!("{} of {images}×{side}: {differing:?}", entry.0));
            }
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
}

/// A result here would take more memory than there is, or a loop over it minutes.
#[test]
fn absurd_sizes_are_refused_at_once() {
    let one = Tensor::zeros(gpu(), [1; 4]).unwrap();
    let conv = |options| ops::conv2d(&one, &one, None, options);
    assert_refused!(conv(Conv2d::new().padding(1 << 20)), TooLarge, ["conv2d", "elements"]);
    assert_refused!(conv(Conv2d::new().padding(usize::MAX)), TooLarge, ["padding"]);

    let image = Tensor::zeros(gpu(), [1, 1, 1024, 1024]).unwrap();
    let weight = Tensor::zeros(gpu(), [1, 1, 3000, 3000]).unwrap();
    let options = Conv2d::new().padding([2600, 2600, 6000, 6000]);
    let error = ops::conv2d(&image, &weight, None, options).unwrap_err();
    assert!(matches!(error, Error::TooLarge { .. }), "{error}");
    assert!(error.to_string().contains("too much work"), "{error}");
}

#[test]
fn empty_tensors_with_huge_sides_take_no_time() {
    const HUGE: usize = i32::MAX as usize;
    let zeros = |shape: [usize; 4]| Tensor::zeros(gpu(), shape).unwrap();
    let (image, weight) = (zeros([0, 0, 1, 1]), zeros([0, 1, HUGE, 1]));
    let output = ops::conv_transpose2d(&image, &weight, None, ConvTranspose2d::new());
    assert_eq!(output.unwrap().shape(), [0, 1, HUGE, 1]);

    let (image, weight) = (zeros([HUGE, 0, 1, 1]).tracked(), zeros([0, 0, 1, 1]).tracked());
    let output = ops::conv2d(&image, &weight, None, Conv2d::new().groups(HUGE)).unwrap();
    let gradients = output.backward_with(&output).unwrap();
    Array::zeros(image.shape()).assert_matches(gradients.get(&image).unwrap(), "grad_input");
}
