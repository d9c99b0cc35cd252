//! Boxes as the user writes them.

use anyhow::{Context, Result, bail, ensure};

/// x1, y1, x2, y2, in pixels from the top left corner of the upright photo.
pub type Corners = [f32; 4];

pub fn parse(text: &str) -> Result<Corners> {
    let number = |part: &str| {
        let finite = part.trim().parse().ok().filter(|number: &f32| number.is_finite());
        finite.with_context(|| format!("{part:?} is not a finite number"))
    };
    let parts: Vec<_> = text.split(',').collect();
    let [x1, y1, x2, y2] = parts[..] else {
        bail!("a box is four numbers with commas between them, such as 40,30,260,200");
    };
    let [x1, y1, x2, y2] = [number(x1)?, number(y1)?, number(x2)?, number(y2)?];
    ensure!(
        x1 < x2 && y1 < y2,
        "the box is inverted or empty; give its top left corner, then its bottom right one"
    );
    Ok([x1, y1, x2, y2])
}

/// A box as `--box` takes it.
pub fn text([x1, y1, x2, y2]: Corners) -> String {
    format!("{x1},{y1},{x2},{y2}")
}

/// The part of a box that lies in a photo of this width and height.
pub fn clip(corners: Corners, (width, height): (u32, u32)) -> Result<Corners> {
    let limits = [width, height, width, height];
    let clipped: Corners = std::array::from_fn(|i| corners[i].clamp(0.0, limits[i] as f32));
    let ([x1, y1, x2, y2], given) = (clipped, text(corners));
    ensure!(
        x1 < x2 && y1 < y2,
        "the box {given} lies outside the photo, which is {width}x{height}"
    );
    if clipped != corners {
        notice!("the box {given} reaches outside the photo, and is clipped to {}", text(clipped));
    }
    Ok(clipped)
}
