struct Params {
    rows: Span,
    rois: Window,
    bins: Window,
    lattices: Window,
    // Height, then width.
    map_size: vec2<u32>,
    output_size: vec2<u32>,
    // The bits of an f64.
    spatial_scale: Wide,
    // Zero for an adaptive count.
    sampling_ratio: u32,
    angles: u32,
    batch: u32,
    slack: f32,
}

// Read as bits, which no compiler may flush or assume to be finite.
@group(0) @binding(0) var<storage, read> rois: array<u32>;
// An ROI's hull, as one bin of rows and one of columns.
@group(0) @binding(1) var<storage, read_write> bins: array<Bin>;
@group(0) @binding(2) var<storage, read_write> lattices: array<Lattice>;

// More than the samples in a row across the largest map.
const MOST_SAMPLES = 1u << 18u;
// Stands in for a spacing of zero.
const LEAST_SPACING = Double(ONE.mantissa, -122, false);

struct Point {
    x: Double,
    y: Double,
}

fn from_fine(value: Wide) -> Double {
    return nearest(negated_if(value, is_negative(value)), -62, is_negative(value));
}

fn halved(a: Double) -> Double {
    return Double(a.mantissa, a.exponent - 1, a.negative);
}

// For a magnitude from 2^-60 to 2^60. Smaller ones give zero.
fn rough(a: Double) -> f32 {
    let power = bitcast<f32>(u32(clamp(a.exponent + 159, 0, 200)) << 23u);
    return f32(a.mantissa.y) * select(power, -power, a.negative);
}

fn scaled(direction: Point, length: Double) -> Point {
    return Point(times(direction.x, length), times(direction.y, length));
}

fn fixed_place(point: Point) -> Place {
    let x = to_fixed(point.x);
    let y = to_fixed(point.y);
    return Place(vec2(x.y, y.y), vec2(x.x, y.x));
}

// One side of a lattice, the offset of its sample 0 from the ROI's centre, and its samples' share.
struct Cut {
    side: Side,
    offset: Point,
    share: f32,
}

// Cuts a side of `length` along `axis` into `parts` bins, and keeps the samples near the map, whose
// middle is at `to_map` from the ROI's centre.
fn cut_side(length: Double, parts: u32, axis: Point, to_map: Point) -> Cut {
    let width = over(length, from_u32(parts));
    let per_bin = choose(round_up(width), from_u32(p.sampling_ratio), p.sampling_ratio != 0u);
    if less(per_bin, ONE) {
        return Cut();
    }
    let spacing = larger(over(choose(width, negated(width), width.negative), per_bin), LEAST_SPACING);
    let direction = Point(choose(axis.x, negated(axis.x), width.negative), choose(axis.y, negated(axis.y), width.negative));
    let rough_direction = vec2(rough(direction.x), rough(direction.y));

    // Sample i of the whole side lies (i - middle) spacings from the centre.
    let final_sample = minus(times(per_bin, from_u32(parts)), ONE);
    let middle = halved(final_sample);
    let along = plus(times(to_map.x, direction.x), times(to_map.y, direction.y));
    let radius = from_u32(u32(0.5 * dot(abs(rough_direction), vec2<f32>(p.map_size.yx + 1u))) + 2u);
    let first = larger(round_up(plus(middle, over(minus(along, radius), spacing))), ZERO);
    let beyond = round_down(plus(middle, over(plus(along, radius), spacing)));
    let last = choose(final_sample, beyond, less(beyond, final_sample));
    let count = clamped_floor(plus(minus(last, first), ONE), MOST_SAMPLES);

    // A longer bin holds the same samples, if it ends in the same place.
    let held = clamped_floor(per_bin, MOST_SAMPLES);
    let first_bin = clamped_floor(over(first, per_bin), parts - 1u);
    let skipped = held - clamped_floor(minus(times(from_u32(first_bin + 1u), per_bin), first), held);
    // The spacing of a lone sample may be too large for fixed point.
    let step = choose(spacing, ONE, count <= 1u);
    let side = Side(
        fixed_place(scaled(direction, step)),
        rough_direction / rough(step),
        count,
        first_bin,
        div_ceil(count + skipped, held),
        held,
        skipped,
    );
    return Cut(side, scaled(direction, times(minus(first, middle), spacing)), reciprocal(per_bin));
}

// It has no samples if the ROI is empty or far from the map.
fn lattice_of(row: u32) -> Lattice {
    let at = at2(p.rois, row, 0u);
    let scale = from_f64_bits(p.spatial_scale);
    let centre = scaled(Point(from_f32_bits(rois[at + 1u]), from_f32_bits(rois[at + 2u])), scale);
    let to_map = Point(minus(halved(from_u32(p.map_size.y)), centre.x), minus(halved(from_u32(p.map_size.x)), centre.y));
    let fine = fine_direction_of(turn_of(bitcast<f32>(rois[at + 5u]), p.angles));

    var axis = Point(from_fine(fine.cosine), from_fine(fine.sine));
    var origin = centre;
    var lattice = Lattice(Place(), Side(), Side(), 1.0);
    for (var turn = 0u; turn < 2u; turn++) {
        let length = times(from_f32_bits(rois[at + 3u + turn]), scale);
        let cut = cut_side(length, select(p.output_size.y, p.output_size.x, turn == 1u), axis, to_map);
        lattice.across = lattice.down;
        lattice.down = cut.side;
        lattice.share *= cut.share;
        origin = Point(plus(origin.x, cut.offset.x), plus(origin.y, cut.offset.y));
        axis = Point(negated(axis.y), axis.x);
    }
    let is_near = max(origin.x.exponent, origin.y.exponent) < 20 - 62;
    if !is_near || lattice.down.count == 0u || lattice.across.count == 0u {
        return Lattice();
    }
    // Half a cell back, and on by half of the 2^-24 to which `footprint` then rounds down. So a
    // sample that belongs exactly on a cell or on the map's limit is taken to be there.
    lattice.origin = moved(fixed_place(origin), Place(vec2(0xffffffffu), vec2(0x80000080u)));
    return lattice;
}

// The cells that a lattice may touch: from x, y to before z, w.
fn hull_of(lattice: Lattice) -> vec4<u32> {
    let down = rough_place(repeated(lattice.down.step, lattice.down.count - 1u));
    let across = rough_place(repeated(lattice.across.step, lattice.across.count - 1u));
    let middle = rough_place(lattice.origin) + 0.5 * (down + across);
    let reach = 0.5 * (abs(down) + abs(across)) + 1.0 + p.slack;
    let size = vec2<f32>(p.map_size.yx);
    let hull = clamp(vec4(ceil(middle - reach), floor(middle + reach) + 1.0), vec4(0.0), size.xyxy);
    return select(vec4<u32>(hull), vec4(0u), lattice.down.count == 0u);
}

// One invocation lays out one ROI.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = p.rows.start + id.x;
    if row >= p.rows.end {
        return;
    }
    var lattice = Lattice();
    if is_valid(row, 6u) {
        lattice = lattice_of(row);
    } else {
        report_invalid(row);
    }
    let hull = hull_of(lattice);
    bins[at2(p.bins, row, 0u)] = Bin(hull.y, hull.w);
    bins[at2(p.bins, row, 1u)] = Bin(hull.x, hull.z);
    lattices[at1(p.lattices, row)] = lattice;
}
