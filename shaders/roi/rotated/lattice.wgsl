// The samples of a rotated ROI form a lattice. Only its part near the map is held, and samples are
// numbered within that part. Places are in fixed point, so both passes give the same weights.

{% include "shared/wide.wgsl" %}

// x and y, each in 32.32 fixed point with a sign: their cells in xy, and their fractions in zw.
alias Place = vec4<u32>;

// The lattice along one side of the ROI.
struct Side {
    // From one sample to the next.
    step: Place,
    // How a sample's number grows with x and y.
    slope: vec2<f32>,
    count: u32,
    // The samples fall in `bins` bins from `first_bin` on, of `per_bin` each. Of the first bin,
    // `skipped` come before sample 0.
    first_bin: u32,
    bins: u32,
    per_bin: u32,
    skipped: u32,
}

struct Lattice {
    origin: Place,
    down: Side,
    across: Side,
    // The weight of one sample. The padding makes 128 bytes, so that a binding can start at a lattice.
    @size(16) sample_weight: f32,
}

const FRACTION = 1.0 / 4294967296.0;

fn moved(place: Place, step: Place) -> Place {
    let fraction = place.zw + step.zw;
    return Place(place.xy + step.xy + vec2<u32>(fraction < step.zw), fraction);
}

fn repeated(step: Place, count: u32) -> Place {
    let x = wide_product(step.z, count);
    let y = wide_product(step.w, count);
    return Place(step.xy * count + vec2(x.y, y.y), vec2(x.x, y.x));
}

fn place_of(lattice: Lattice, row: u32, column: u32) -> Place {
    return moved(moved(lattice.origin, repeated(lattice.down.step, row)), repeated(lattice.across.step, column));
}

fn rough_place(place: Place) -> vec2<f32> {
    return vec2<f32>(bitcast<vec2<i32>>(place.xy)) + vec2<f32>(place.zw) * FRACTION;
}

// The samples before a bin.
fn samples_before(side: Side, bin: u32) -> u32 {
    let whole = min(max(bin, side.first_bin) - side.first_bin, side.bins) * side.per_bin;
    return min(max(whole, side.skipped) - side.skipped, side.count);
}

// Those samples of `bins` that may lie within `reach` of a point at `offset` from the origin.
fn samples_near(side: Side, bins: Span, offset: vec2<f32>, reach: vec2<f32>) -> Span {
    let middle = dot(side.slope, offset);
    let radius = dot(abs(side.slope), reach);
    let ends = vec2(ceil(middle - radius), floor(middle + radius) + 1.0);
    let near = vec2<u32>(clamp(ends, vec2(0.0), vec2(f32(side.count))));
    return Span(max(near.x, samples_before(side, bins.start)), min(near.y, samples_before(side, bins.end)));
}

// A sample's weights along x and y: in the cell `low`, and in the one after it.
struct Footprint {
    low: vec2<u32>,
    low_weight: vec2<f32>,
    high_weight: vec2<f32>,
}

// A sample outside [-1, size] has no weight, and the others are clamped to the map.
fn footprint(place: Place, size: vec2<u32>) -> Footprint {
    let cell = bitcast<vec2<i32>>(place.xy);
    let last = vec2<i32>(size) - 1;
    let fraction = vec2<i32>(place.zw >> vec2(8u));
    let inside = (cell >= vec2(-1)) & (cell + min(fraction, vec2(1)) <= last + 1);
    let high = select(vec2(0.0), vec2<f32>(fraction) * (256.0 * FRACTION), place.xy < size - 1u);
    return Footprint(vec2<u32>(clamp(cell, vec2(0), last)), select(vec2(0.0), 1.0 - high, inside), high);
}

