@group(0) @binding(0) var<storage, read> gradient: array<f32>;
@group(0) @binding(5) var<storage, read> clip: array<f32>;

// An element of the gradient, after any clipping.
fn clipped_slope(i: u32) -> f32 {
    var slope = gradient[at1(p.gradient, i)];
    if p.has_clip != 0u {
        slope *= clip[at1(p.clip, 0u)];
    }
    return slope;
}
