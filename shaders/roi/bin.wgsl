// The upright operators are separable: a cell's weight in an output is its weight in a bin of the
// rows times its weight in a bin of the columns. Each ROI has its row bins, then its column bins.

{% include "shared/wide.wgsl" %}

// One bin along one axis. The bins of an invalid ROI are empty.
struct Bin {
    // It touches no cell outside start..end.
    start: u32,
    end: u32,
{% if method == "align" %}
    // Its samples that count lie at lowest + i * spacing for i < count, in 32.32 fixed point.
    lowest: vec2<u32>,
    spacing: vec2<u32>,
    count: u32,
    // The weight of one sample.
    sample_weight: f32,
{% endif %}
}

// A cell's weight in a bin, and a later cell before which no other has any.
struct Tap {
    weight: f32,
    next: u32,
}

fn overlaps(bin: Bin, start: u32, end: u32) -> bool {
    return max(bin.start, start) < min(bin.end, end);
}

{% if method == "max" %}
// A maximum's cell is kept as row << column_bits | column, which rises in row-major order and comes
// apart with no division. It fits, since a map has fewer than 2^31 cells.
const NO_CELL = 0xffffffffu;

fn column_bits(width: u32) -> u32 {
    return firstLeadingBit(max(width, 2u) - 1u) + u32(width > 1u);
}
{% elif method == "align" %}
const FRACTION = 1.0 / 4294967296.0;

// Sums the bilinear weights of all samples in closed form, so its time does not depend on their
// number. The bin must not be empty.
fn tap(bin: Bin, cell: u32, size: u32) -> Tap {
    let spacing = f32(bin.spacing.y) + f32(bin.spacing.x) * FRACTION;
    let density = 1.0 / max(spacing, FRACTION);
    let from_lowest = f32(i32(cell - bin.lowest.y)) - f32(bin.lowest.x) * FRACTION;
    let closest = u32(clamp(from_lowest * density + 0.5, 0.0, f32(bin.count - 1u)));
    // Samples are counted from the closest one, and placed from the cell, which keeps f32 precise.
    let place = wide_add(bin.lowest, wide_product(closest, bin.spacing.x));
    let offset = f32(i32(place.y + closest * bin.spacing.y - cell)) + f32(place.x) * FRACTION;
    let first = -f32(closest);
    let end = f32(i32(bin.count - closest));
    // The first samples at or past the previous cell, this one and the next.
    let bounds = clamp(ceil((vec3(-1.0, 0.0, 1.0) - offset) * density), vec3(first), vec3(end));
    let counts = bounds.yz - bounds.xy;
    let means = offset + 0.5 * spacing * (bounds.xy + bounds.yz - 1.0);
    // Samples beyond an outer cell are clamped onto it.
    let outer = vec2(cell == 0u, cell + 1u == size);
    let sums = select(counts * (1.0 - abs(means)), vec2(bounds.y - first, end - bounds.y), outer);
    // Shortened by more than its rounding error, so that it never skips a cell with weight.
    let gap = (offset + bounds.y * spacing) * 0.999999;
    let next = max(cell + 1u, min(cell + u32(max(gap, 0.0)), size - 1u));
    return Tap((sums.x + sums.y) * bin.sample_weight, next);
}
{% elif method == "average" %}
// The bin must not be empty.
fn tap(bin: Bin, cell: u32, size: u32) -> Tap {
    let inside = bin.start <= cell && cell < bin.end;
    return Tap(select(0.0, 1.0 / f32(bin.end - bin.start), inside), cell + 1u);
}
{% elif method == "rotated" %}
// A rotated bin is not separable, and has no taps. See roi/rotated/lattice.wgsl.
{% endif %}

