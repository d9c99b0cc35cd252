{% include "shared/wide.wgsl" %}
{% include "roi/double.wgsl" %}
{% include "roi/rows.wgsl" %}
{% include "roi/bin.wgsl" %}
{% include "rotated/turn.wgsl" %}
{% include "roi/rotated/lattice.wgsl" %}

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
const LEAST_SPACING = Double(ONE.xy, ONE.z - 60u, 0u);

fn from_fine(value: Wide) -> Double {
    return nearest(negated_if(value, is_negative(value)), -62, value.y >> 31u);
}

fn halved(a: Double) -> Double {
    return Double(a.xy, a.z - 1u, a.w);
}

// For a magnitude from 2^-60 to 2^60. Smaller ones give zero.
fn rough(a: Double) -> f32 {
    let power = bitcast<f32>(u32(clamp(exponent_in(a) + 159, 0, 200)) << 23u);
    return f32(a.y) * select(power, -power, has_sign(a));
}

fn fixed_place(x: Double, y: Double) -> Place {
    return Place(to_fixed(x), to_fixed(y)).ywxz;
}

// Compilers inline every call, and FXC's time grows faster than the square of the code. So
// `cut_side` has one copy of each operation, in a loop, and the rest of it is cut into stages:
// `compute` ends one with an operation, and starts the next with its result. A `let` lasts one
// stage. As a `switch` they would take FXC several times as long.
const PLUS = 0u;
const TIMES = 1u;
const OVER = 2u;
{% set stages = namespace(last=0) %}
{% macro compute(name, left, sign, right) -%}
    {%- set stages.last = stages.last + 1 -%}
    operation = {{ {"+": "PLUS", "-": "PLUS", "*": "TIMES", "/": "OVER"}[sign] }};
    left = {{ left }};
    right = {% if sign == "-" %}negated{% endif %}({{ right }});
    }
    if stage == {{ stages.last }}u {
    {{ name }} = result;
{%- endmacro %}

// One side of a lattice, the place of its sample 0, and its samples' weight.
struct Cut {
    side: Side,
    x: Double,
    y: Double,
    sample_weight: f32,
}

// Cuts one side of the ROI at `at` into bins, and keeps the samples near the map. The side lies
// along the axis. Across, its middle is the ROI's centre; down, it is the given place.
fn cut_side(at: u32, is_down: bool, axis_x: Double, axis_y: Double, given_x: Double, given_y: Double) -> Cut {
    let scale = from_f64_bits(p.spatial_scale);
    let parts = select(p.output_size.y, p.output_size.x, is_down);
{% for name in [
    "x", "y", "direction_x", "direction_y", "per_bin", "spacing", "final_sample", "along",
    "radius", "first", "step_x", "step_y", "shift", "result",
] %}
    var {{ name }}: Double;
{% endfor %}
    var count: u32;
    var first_bin: u32;
    var in_first_bin: u32;
    for (var stage = 0u; stage <= LAST_STAGE; stage++) {
        var operation = PLUS;
        var left = ZERO;
        var right = ZERO;
        if stage == 0u {
            {{ compute("let length", "from_f32_bits(rois[at + 3u + u32(is_down)])", "*", "scale") }}
            {{ compute("let width", "length", "/", "from_u32(parts)") }}
            per_bin = select(round_up(width), from_u32(p.sampling_ratio), p.sampling_ratio != 0u);
            direction_x = select(axis_x, negated(axis_x), has_sign(width));
            direction_y = select(axis_y, negated(axis_y), has_sign(width));
            {{ compute("let gap", "without_sign(width)", "/", "per_bin") }}
            spacing = larger(gap, LEAST_SPACING);

            // How far along the side the map's middle is from the ROI's centre.
            {{ compute("x", "from_f32_bits(rois[at + 1u])", "*", "scale") }}
            {{ compute("let to_map_x", "halved(from_u32(p.map_size.y))", "-", "x") }}
            {{ compute("along", "to_map_x", "*", "direction_x") }}
            {{ compute("y", "from_f32_bits(rois[at + 2u])", "*", "scale") }}
            {{ compute("let to_map_y", "halved(from_u32(p.map_size.x))", "-", "y") }}
            {{ compute("let term", "to_map_y", "*", "direction_y") }}
            {{ compute("along", "along", "+", "term") }}
            let slant = abs(vec2(rough(direction_x), rough(direction_y)));
            radius = from_u32(u32(0.5 * dot(slant, vec2<f32>(p.map_size.yx + 1u))) + 2u);

            // Sample i of the whole side lies (i - final_sample / 2) spacings from the centre.
            {{ compute("let samples", "per_bin", "*", "from_u32(parts)") }}
            {{ compute("final_sample", "samples", "-", "ONE") }}
            {{ compute("let near", "along", "-", "radius") }}
            {{ compute("let spacings", "near", "/", "spacing") }}
            {{ compute("let lowest", "halved(final_sample)", "+", "spacings") }}
            first = larger(round_up(lowest), ZERO);
            {{ compute("let far", "along", "+", "radius") }}
            {{ compute("let spacings", "far", "/", "spacing") }}
            {{ compute("let highest", "halved(final_sample)", "+", "spacings") }}
            let beyond = round_down(highest);
            {{ compute("let gaps", "select(final_sample, beyond, less(beyond, final_sample))", "-", "first") }}
            {{ compute("let kept", "gaps", "+", "ONE") }}
            count = clamped_floor(kept, MOST_SAMPLES);

            {{ compute("let bins_before", "first", "/", "per_bin") }}
            first_bin = clamped_floor(bins_before, parts - 1u);
            {{ compute("let bin_end", "from_u32(first_bin + 1u)", "*", "per_bin") }}
            {{ compute("let rest", "bin_end", "-", "first") }}
            in_first_bin = clamped_floor(rest, MOST_SAMPLES);

            {{ compute("let spacings", "first", "-", "halved(final_sample)") }}
            {{ compute("shift", "spacings", "*", "spacing") }}
            // The spacing of a lone sample may be too large for fixed point.
            spacing = select(spacing, ONE, count <= 1u);
{% for c in ["x", "y"] %}
            {{ compute("step_" ~ c, "direction_" ~ c, "*", "spacing") }}
            {{ compute("let offset", "direction_" ~ c, "*", "shift") }}
            {{ compute(c, "select(" ~ c ~ ", given_" ~ c ~ ", is_down)", "+", "offset") }}
{% endfor %}
        }
        if operation == PLUS {
            result = plus(left, right);
        } else if operation == TIMES {
            result = times(left, right);
        } else {
            result = over(left, right);
        }
    }
    if less(per_bin, ONE) {
        return Cut();
    }
    // A longer bin holds the same samples, if it ends in the same place.
    let held = clamped_floor(per_bin, MOST_SAMPLES);
    let skipped = held - min(in_first_bin, held);
    let slope = vec2(rough(direction_x), rough(direction_y)) / rough(spacing);
    let side = Side(fixed_place(step_x, step_y), slope, count, first_bin, div_ceil(count + skipped, held), held, skipped);
    return Cut(side, x, y, reciprocal(per_bin));
}

const LAST_STAGE = {{ stages.last }}u;

// Writes the lattice of a valid ROI, and says whether it has samples near the map.
fn lay_out(row: u32) -> bool {
    let at = at2(p.rois, row, 0u);
    let slot = at1(p.lattices, row);
    let fine = fine_direction_of(turn_of(bitcast<f32>(rois[at + 5u]), p.angles));
    let cosine = from_fine(fine.cosine);
    let sine = from_fine(fine.sine);

    var x = ZERO;
    var y = ZERO;
    var sample_weight = 1.0;
    var has_samples = true;
    for (var turn = 0u; turn < 2u; turn++) {
        let is_down = turn == 1u;
        let cut = cut_side(at, is_down, select(cosine, negated(sine), is_down), select(sine, cosine, is_down), x, y);
        if is_down {
            lattices[slot].down = cut.side;
        } else {
            lattices[slot].across = cut.side;
        }
        x = cut.x;
        y = cut.y;
        sample_weight *= cut.sample_weight;
        has_samples &= cut.side.count != 0u;
    }
    // Half a cell back, and on by half of the 2^-24 to which `footprint` then rounds down. So a
    // sample that belongs exactly on a cell or on the map's limit is taken to be there.
    lattices[slot].origin = moved(fixed_place(x, y), Place(vec2(0xffffffffu), vec2(0x80000080u)));
    lattices[slot].sample_weight = sample_weight;
    return has_samples & (max(exponent_in(x), exponent_in(y)) < 20 - 62);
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
    var has_samples = false;
    if is_valid(row, 6u) {
        has_samples = lay_out(row);
    } else {
        report_invalid(row);
    }
    if !has_samples {
        lattices[at1(p.lattices, row)] = Lattice();
    }
    let hull = hull_of(lattices[at1(p.lattices, row)]);
    bins[at2(p.bins, row, 0u)] = Bin(hull.y, hull.w);
    bins[at2(p.bins, row, 1u)] = Bin(hull.x, hull.z);
}
