use inbounds::detection::{self, Anchors, BoxFormat, Matcher, Matches, Sampler, Selection, Truth};
use inbounds::{GpuOptions, Result};

use crate::detection::definition::{Coding, DEGREES, iou, rows, table};
use crate::support::{Array, Random, open};

const BUDGET: u64 = 256 << 20;

/// RRPN's 468 anchors in each of 50 × 50 cells. A matrix of all overlaps would take 446 MiB.
#[test]
#[ignore = "slow"]
fn matching_1_170_000_rotated_anchors_to_100_boxes_fits_256_mib() -> Result<()> {
    let (gpu, mut random) = (open(GpuOptions::new().memory_budget(BUDGET)), Random::new(1));
    let BoxFormat::Rotated(angles) = DEGREES else { unreachable!() };
    let ratios: Vec<_> = (-6..=6).map(|step| 1.4f64.powi(step)).collect();
    let options = Anchors::new(16, &[16.0, 32.0, 64.0, 128.0, 192.0, 256.0], &ratios)
        .rotated(angles, &[-90.0, -75.0, -60.0, -45.0, -30.0, -15.0]);
    let anchors = detection::anchors(&gpu, 50, &options)?;
    assert_eq!(anchors.shape(), [1_170_000, 5]);
    let ranges = [[0.0, 800.0], [0.0, 800.0], [8.0, 200.0], [8.0, 60.0], [-180.0, 180.0]];
    let truth =
        table(5, (0..100).map(|_| ranges.map(|[low, high]| random.between(low, high)).into()));

    let matcher = Matcher::new(0.3, 0.7).best_per_truth(true);
    let Matches { verdicts, indices, overlaps, .. } =
        detection::match_boxes(&anchors, &truth.upload(&gpu), DEGREES, matcher)?;
    let (verdicts, indices) = (verdicts.to_vec::<i32>()?, indices.to_vec::<i32>()?);
    let (overlaps, all, objects) =
        (overlaps.to_vec::<f32>()?, rows(&Array::read(&anchors)), rows(&truth));
    println!("matching: {} MiB at the peak", gpu.memory().peak >> 20);

    // Every positive, and one in 97 of the others.
    let mut best_of_positives = [0.0f64; 100];
    let positives = (0..all.len()).filter(|&row| verdicts[row] == Matches::POSITIVE);
    for row in positives.chain((0..all.len()).step_by(97)) {
        let own: Vec<_> = objects.iter().map(|object| iou(DEGREES, &all[row], object)).collect();
        let best = own.iter().copied().fold(0.0, f64::max);
        assert!((best - f64::from(overlaps[row])).abs() < 1e-5, "anchor {row}");
        if verdicts[row] == Matches::POSITIVE {
            assert!(own[indices[row] as usize] > best - 1e-5, "anchor {row}");
            best_of_positives.iter_mut().zip(own).for_each(|(most, own)| *most = most.max(own));
            continue;
        }
        assert!(best < 0.7 && (verdicts[row] == Matches::NEGATIVE) == (best < 0.3), "anchor {row}");
        assert!(own.iter().zip(best_of_positives).all(|(&own, most)| own < most), "anchor {row}");
    }

    // The rest of RRPN's first stage fits too.
    let (coder, values) = (Coding::of(DEGREES).options(), truth.values.iter().map(|&v| v as f32));
    let truth = Truth::new(&gpu, DEGREES, 2, [(values.collect::<Vec<_>>(), [1; 100])])?;
    let targets =
        detection::anchor_targets(&anchors, &truth, matcher, Sampler::new(256, 0.5, 1), coder)?;
    let drawn: Vec<_> =
        targets.indices.to_vec::<i32>()?.iter().map(|&row| verdicts[row as usize]).collect();
    assert_eq!(drawn, [[Matches::POSITIVE; 128], [Matches::NEGATIVE; 128]].concat());
    let [scores, deltas] = [1, 5].map(|values| random.array([1, 1_170_000, values]).upload(&gpu));
    let selection = Selection::new(0.7, 2000).candidates(12_000);
    let found = detection::proposals(&anchors, &scores, &deltas, &[[800; 2]], coder, selection)?;
    let scores = found.scores.to_vec::<f32>()?;
    assert!(found.counts == [2000] && scores.is_sorted_by(|a, b| a >= b) && scores[1999] > 0.99);
    println!("with targets and proposals: {} MiB at the peak", gpu.memory().peak >> 20);
    Ok(())
}
