// From a sample's position to the cells that it reads. A patch is a square of 2×2 cells with
// separable weights: one serves a bilinear or a nearest sample, and four a bicubic one.
// The kernel binds `positions` and `weights`.

{% include "sampler/layout.wgsl" %}

// Two neighbouring cells along one axis. One that is off the map has no weight and no slope.
struct Pair {
    cell: u32,
    weights: vec2<f32>,
    // The weights' derivatives by the coordinate.
    slopes: vec2<f32>,
}

struct Patch {
    down: Pair,
    across: Pair,
}

// A place along one axis, and how fast it moves with the coordinate.
struct Place {
    cell: i32,
    fraction: f32,
    rate: f32,
}

// `SamplePadding`, in its order.
const ZEROS = 0u;
const REFLECTION = 2u;

{% if kind == "conv" %}
// Past any padded map, and far from overflowing.
const FAR = 0x1p26f;

fn place_of(offset: f32, tap: i32) -> Place {
    let held = clamp(offset, -FAR, FAR);
    return Place(tap + i32(floor(held)), held - floor(held), 1.0);
}
{% else %}
// Every tap of a sample here is off the map.
const FAR = 16.0;

{% if kind == "attention" %}
fn place_of(coordinate: f32, size: u32) -> Place {
    let place = opaque(clamp(coordinate, -FAR, FAR) * f32(size), p.positions.zero) - 0.5;
    return Place(i32(floor(place)), place - floor(place), f32(size));
}
{% else %}
// With PyTorch's roundings, which decide the nearest cell.
fn place_of(coordinate: f32, size: u32) -> Place {
    let rule = p.sampling;
    let zero = p.positions.zero;
    var x = clamp(coordinate, -FAR, FAR);
    var way = 1.0;
    if rule.padding == REFLECTION {
        // Exact, however large the coordinate is.
        let turn = opaque(coordinate - 4.0 * round(0.25 * coordinate), zero);
        way = select(1.0, -1.0, abs(turn) > 1.0);
        x = select(turn, 2.0 * sign(turn) - turn, abs(turn) > 1.0);
    }
    let rate = 0.5 * f32(size - rule.align_corners);
    var place = opaque(opaque(x + 1.0, zero) * rate, zero) - select(0.5, 0.0, rule.align_corners != 0u);
{% if parts == 1 %}
    if rule.padding != ZEROS {
        way = select(0.0, way, (place > 0.0) & (place < f32(size - 1u)));
        place = clamp(place, 0.0, f32(size - 1u));
    }
    if rule.is_nearest != 0u {
        return Place(i32(round(place)), 0.0, 0.0);
    }
{% endif %}
    return Place(i32(floor(place)), place - floor(place), way * rate);
}
{% endif %}
{% endif %}

// The first or the second `half` of the taps around `place`.
fn pair_at(place: Place, half: u32, size: u32, counts: bool) -> Pair {
    let last = i32(size) - 1;
    let f = place.fraction;
{% if parts == 1 %}
    var cells = place.cell + vec2(0, 1);
    var own = vec4(1.0 - f, f, -place.rate, place.rate);
{% else %}
    // Keys' cubic with a = -0.75, for the outer and the inner tap.
    let t = select(f, 1.0 - f, half == 1u);
    let rate = select(place.rate, -place.rate, half == 1u);
    var cells = place.cell + select(vec2(-1, 0), vec2(2, 1), half == 1u);
    var own = vec4(
        -0.75 * t * (1.0 - t) * (1.0 - t),
        (1.0 - t) * (1.0 + t - 1.25 * t * t),
        -0.75 * (1.0 - t) * (1.0 - 3.0 * t) * rate,
        t * (3.75 * t - 4.5) * rate,
    );
    if p.sampling.padding == REFLECTION {
        let edge = 1 - i32(p.sampling.align_corners);
        cells = max(cells, -edge - cells);
        cells = min(cells, 2 * last + edge - cells);
    }
{% endif %}
    let inside = clamp(cells, vec2(0), vec2(last));
    let kept = ((inside == cells) | vec2(p.sampling.padding != ZEROS)) & vec2(counts);
    own = select(vec4(0.0), own, kept.xyxy);
    // The two taps may have met, or changed places.
    let cell = min(inside.x, inside.y);
    let is_first = inside == vec2(cell);
    let first = select(vec4(0.0), own, is_first.xyxy);
    let second = select(own, vec4(0.0), is_first.xyxy);
    return Pair(u32(cell), vec2(first.x + first.y, second.x + second.y), vec2(first.z + first.w, second.z + second.w));
}

// The map has at least one cell. A position that is not finite gets no weights.
fn patch_of(own: Sample, part: u32) -> Patch {
    let size = p.sampling.map_size;
    let given = vec2(positions[position_at(p.positions, own, 0u)], positions[position_at(p.positions, own, 1u)]);
    let counts = is_finite(given.x) & is_finite(given.y);
    let position = select(vec2(0.0), given, counts);
{% if kind == "conv" %}
    let rule = p.sampling;
    let pixel = vec2(own.query / rule.output_width, own.query % rule.output_width);
    let tap = vec2(own.tap / rule.kernel_width, own.tap % rule.kernel_width);
    let cell = bitcast<vec2<i32>>(pixel * rule.stride + tap * rule.dilation) + rule.origin;
    let down = place_of(position.x, cell.x);
    let across = place_of(position.y, cell.y);
{% else %}
    let down = place_of(position.x, size.x);
    let across = place_of(position.y, size.y);
{% endif %}
    return Patch(pair_at(down, part / 2u, size.x, counts), pair_at(across, part % 2u, size.y, counts));
}

// What multiplies a sample.
fn weight_of(own: Sample) -> f32 {
    if p.sampling.has_weights == 0u {
        return 1.0;
    }
    return weights[weight_at(p.weights, own)];
}

// For each of a patch's cells, in row-major order.
fn outer(down: vec2<f32>, across: vec2<f32>) -> vec4<f32> {
    return down.xxyy * across.xyxy;
}

fn anchor_of(square: Patch) -> u32 {
    return square.down.cell * p.sampling.map_size.y + square.across.cell;
}
