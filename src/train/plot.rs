//! The loss of each step, as a picture.

use crate::Result;
use crate::vision::{Canvas, Photo};

const SIZE: [usize; 2] = [400, 720];
/// Left, top, right and bottom of the area inside the axes.
const FRAME: [f32; 4] = [64.0, 36.0, 690.0, 350.0];
const GRID: [u8; 3] = [225; 3];

/// Plots `losses` and their running mean, on a logarithmic axis. Those that it cannot show, such as
/// NaN, are marked in red at the top.
pub fn losses(losses: &[f32]) -> Result<Photo> {
    let [left, top, right, bottom] = FRAME;
    let logs: Vec<_> = losses.iter().map(|loss| loss.clamp(1e-6, f32::INFINITY).log10()).collect();
    let finite = || logs.iter().copied().filter(|log| log.is_finite());
    let low = finite().reduce(f32::min).unwrap_or(0.0) - 0.05;
    let high = (finite().reduce(f32::max).unwrap_or(0.0) + 0.05).max(low + 0.7);
    let x = |step: usize| left + (right - left) * step as f32 / losses.len().max(1) as f32;
    let y = |log: f32| bottom - (bottom - top) * (log - low) / (high - low);

    let mut canvas = Canvas::new(&Photo::from_rgb(SIZE, vec![255; 3 * SIZE[0] * SIZE[1]])?)?;
    canvas.text([left, 8.0], 0.0, "loss");
    canvas.text([(left + right) / 2.0, bottom + 24.0], 0.5, "step");
    let mut taken = f32::INFINITY;
    for value in round_numbers(-6).take_while(|value| value.log10() < f64::from(high)) {
        let row = y(value.log10() as f32);
        if row <= bottom && row < taken - 24.0 {
            canvas.line([left, row], [right, row], 1.0, GRID);
            let is_short = (1e-3..1e5).contains(&value);
            let text = if is_short { (value as f32).to_string() } else { format!("{value:.0e}") };
            canvas.text([left - 4.0, row - 9.0], 1.0, &text);
            taken = row;
        }
    }
    let spacing = round_numbers(0).map(|value| value as usize).find(|gap| gap * 8 >= losses.len());
    for step in (0..=losses.len()).step_by(spacing.unwrap_or(1)) {
        canvas.line([x(step), top], [x(step), bottom], 1.0, GRID);
        canvas.text([x(step), bottom + 4.0], 0.5, &step.to_string());
    }

    let (mut means, reach) = (Vec::new(), (logs.len() / 60).min(200));
    for (index, &log) in logs.iter().enumerate() {
        let (row, colour) =
            if log.is_finite() { (y(log), [160, 195, 235]) } else { (top, [220, 40, 40]) };
        canvas.line([x(index + 1), row], [x(index + 1), row], 3.0, colour);
        let near = &logs[index.saturating_sub(reach)..logs.len().min(index + reach + 1)];
        means.push([x(index + 1), y(near.iter().sum::<f32>() / near.len() as f32)]);
    }
    means.windows(2).for_each(|pair| canvas.line(pair[0], pair[1], 2.0, [20, 70, 150]));
    Ok(canvas.finish())
}

/// 1, 2, 5, 10, 20 and so on, from ten to this power.
fn round_numbers(power: i32) -> impl Iterator<Item = f64> {
    (power..).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)))
}
