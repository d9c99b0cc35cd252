{% include "shared/each.wgsl" %}

struct Params {
    elements: Span,
    sums: Window,
    factor: Window,
    clip_norm: f32,
}

// As optimize/squares.wgsl gives them.
@group(0) @binding(0) var<storage, read> sums: array<vec2<f32>>;
@group(0) @binding(1) var<storage, read_write> factor: array<f32>;

const HALF_SHIFT = 0x1p{{ shift // 2 }}f;

// What brings gradients with these sums of squares down to a norm of `p.clip_norm`.
fn visit(i: u32) {
    let sum = sums[at1(p.sums, i)];
    let zero = p.factor.zero;
    var ratio = vec2(p.clip_norm, sqrt(sum.x) + 1e-6);
    // Both are then divided by HALF_SHIFT, as no f32 may hold the norm.
    if sum.y > 0.0 {
        let rest = opaque(ratio.y * (1.0 / (HALF_SHIFT * HALF_SHIFT)), zero);
        ratio = vec2(p.clip_norm * (1.0 / HALF_SHIFT), sqrt(sum.y + rest * rest) * HALF_SHIFT);
    }
    factor[at1(p.factor, i)] = select(1.0, rounded_quotient(ratio.x, ratio.y, zero), ratio.x < ratio.y);
}
