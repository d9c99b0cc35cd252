//! Frames of plain bytes, against the definition of a letterbox.

use inbounds::frame::{Frame, Layout, Letterbox, PixelFormat};
use proptest::prelude::*;

use crate::support::{Array, Random, assert_refused, gpu, gpus, indices, seeded};

const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const STD: [f32; 3] = [0.229, 0.224, 0.225];
const FILL: [u8; 3] = [10, 114, 250];

pub fn options(size: [usize; 2]) -> Letterbox {
    Letterbox::new(size).fill(FILL).normalize(MEAN, STD)
}

/// Random RGB bytes, `[height, width, 3]`.
pub fn picture(random: &mut Random, [height, width]: [usize; 2]) -> Array {
    let values = (0..height * width * 3).map(|_| random.pick(0..256) as f64).collect();
    Array::new([height, width, 3], values)
}

/// The bytes of `picture`, with noise in its alpha and after every row but the last.
pub fn encode(picture: &Array, format: PixelFormat, gap: usize) -> Vec<u8> {
    let [height, width, _] = picture.dims();
    let (order, alpha) = match format {
        PixelFormat::Rgb => ([0, 1, 2], 0),
        PixelFormat::Bgr => ([2, 1, 0], 0),
        PixelFormat::Rgba => ([0, 1, 2], 1),
        _ => ([2, 1, 0], 1),
    };
    let mut bytes = Vec::new();
    for [y, x] in indices([height, width]) {
        let noise = |count| (0..count).map(move |i| (y * 31 + x * 7 + i) as u8);
        bytes.extend(noise(if x == 0 && y > 0 { gap } else { 0 }));
        bytes.extend(order.map(|channel| picture[[y, x, channel]] as u8));
        bytes.extend(noise(alpha));
    }
    bytes
}

/// The letterboxed picture, and the box that it covers.
pub fn letterboxed(picture: &Array, size: [usize; 2]) -> (Array, [usize; 4]) {
    let [height, width, _] = picture.dims();
    let frame = [height as f64, width as f64];
    let tight = usize::from(size[1] as f64 / frame[1] < size[0] as f64 / frame[0]);
    let content = frame.map(|side| (side * size[tight] as f64 / frame[tight]).round().max(1.0));
    let origin = [0, 1].map(|axis| ((size[axis] as f64 - content[axis]) / 2.0).floor());
    let taps = |axis: usize, cell: usize| {
        let cell = cell as f64 - origin[axis];
        let at = ((cell + 0.5) * frame[axis] / content[axis] - 0.5).clamp(0.0, frame[axis] - 1.0);
        let taps = [(at.floor() as usize, 1.0 - at.fract()), (at.ceil() as usize, at.fract())];
        (0.0..content[axis]).contains(&cell).then_some(taps)
    };
    let value = |[channel, y, x]: [usize; 3]| {
        let byte = taps(0, y).zip(taps(1, x)).map_or(f64::from(FILL[channel]), |(ys, xs)| {
            let term =
                |[i, j]: [usize; 2]| ys[i].1 * xs[j].1 * picture[[ys[i].0, xs[j].0, channel]];
            indices([2, 2]).map(term).sum()
        });
        (byte / 255.0 - f64::from(MEAN[channel])) / f64::from(STD[channel])
    };
    let values = indices([3, size[0], size[1]]).map(value).collect();
    let covered = [origin[1], origin[0], origin[1] + content[1], origin[0] + content[0]];
    (Array::new([1, 3, size[0], size[1]], values), covered.map(|edge| edge as usize))
}

fn check(seed: u64, frame_size: [usize; 2], size: [usize; 2], format: PixelFormat, gap: usize) {
    let picture = picture(&mut Random::new(seed), frame_size);
    let mut bytes = encode(&picture, format, gap);
    let stride = (bytes.len() + gap) / frame_size[0];
    bytes.extend(vec![7; gap * (seed % 2) as usize]);
    let (want, covered) = letterboxed(&picture, size);
    for gpu in gpus() {
        let layout = Layout::new(format, frame_size).row_stride(stride);
        let frame = Frame::from_bytes(gpu, &bytes, layout).unwrap();
        let (tensor, placement) = frame.letterbox(options(size)).unwrap();
        want.assert_matches(&tensor, "letterbox");
        assert_eq!(placement.content(), covered);
        let whole = [0, 0, frame_size[1], frame_size[0]].map(|edge| edge as f32);
        assert_eq!(placement.box_to_frame(covered.map(|edge| edge as f32)), whole);
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn a_frame_of_any_size_and_layout_matches_the_definition(
        seed: u64,
        frame in [1..70usize, 1..70usize],
        size in [1..45usize, 1..45usize],
        format in prop::sample::select(
            &[PixelFormat::Rgb, PixelFormat::Bgr, PixelFormat::Rgba, PixelFormat::Bgra][..],
        ),
        gap in prop::sample::select(&[0, 0, 1, 4, 6, 600][..]),
    ) {
        check(seed, frame, size, format, gap);
    }
}

#[test]
fn positions_stay_exact_in_very_long_frames() {
    check(1, [1, 200_003], [3, 97], PixelFormat::Rgb, 0);
    check(2, [70_001, 2], [61, 5], PixelFormat::Bgra, 0);
    check(3, [1, 65_535], [1, 32_768], PixelFormat::Rgb, 0);
}

#[test]
fn points_and_boxes_map_back_to_the_frame() {
    let layout = Layout::new(PixelFormat::Rgb, [10, 40]);
    let frame = Frame::from_bytes(gpu(), &[255; 1200], layout).unwrap();
    let (tensor, placement) = frame.letterbox(Letterbox::new(8)).unwrap();
    let values = tensor.to_vec::<f32>().unwrap();
    assert!((values[0] - 114.0 / 255.0).abs() < 1e-6 && (values[3 * 8] - 1.0).abs() < 1e-6);
    assert_eq!(placement.point_to_frame([1.0, 4.5]), [5.0, 7.5]);
    assert_eq!(placement.point_to_frame([0.0, 0.0]), [0.0, -15.0]);
    assert_eq!(placement.box_to_frame([-1.0, 0.0, 2.0, 8.0]), [0.0, 0.0, 10.0, 10.0]);
}

#[test]
fn bad_frames_and_options_are_refused() {
    let rgb = |size| Layout::new(PixelFormat::Rgb, size);
    let frame = |layout| Frame::from_bytes(gpu(), &[0; 24], layout);
    assert_refused!(frame(rgb([3, 3])), Shape, ["[3, 3]", "27", "24"]);
    assert_refused!(frame(rgb([0, 3])), Shape, ["no pixel"]);
    assert_refused!(frame(rgb([2, 4]).row_stride(11)), InvalidArgument, ["11", "12"]);
    assert_refused!(frame(rgb([2, 4]).row_stride(usize::MAX)), Shape, ["24 were given"]);
    assert_refused!(frame(rgb([usize::MAX, 1])), TooLarge, ["limit"]);
    assert_refused!(frame(rgb([1, usize::MAX])), TooLarge, ["limit"]);
    let frame = frame(rgb([1, 4]).row_stride(usize::MAX - 3)).unwrap();
    assert_refused!(frame.letterbox(Letterbox::new([0, 4])), InvalidArgument, ["[0, 4]"]);
    assert_refused!(frame.letterbox(Letterbox::new(usize::MAX)), TooLarge, ["32768"]);
    for (mean, std) in [(f32::NAN, 1.0), (0.0, 0.0), (0.0, f32::INFINITY)] {
        let options = Letterbox::new(4).normalize([mean; 3], [std; 3]);
        assert_refused!(frame.letterbox(options), InvalidArgument, ["mean", "std"]);
    }
}
