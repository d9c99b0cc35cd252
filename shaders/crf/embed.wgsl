// Positions are signed fixed-point numbers with 32 bits on each side of the point. An f32 has too
// few for a small theta, and would break ties differently from one device to the next.

{% include "shared/wide.wgsl" %}

struct Params {
    images: Span,
    rows: Span,
    columns: Span,
    image: Window,
    keys: Window,
    weights: Window,
    // Each feature's factor: a mantissa of 64 bits, and the power of two of its top bit.
    scales: array<vec4<u32>, 16>,
    // What a step in each term of a key adds to this word: see `Packing` in embedding.rs.
    units: array<vec4<u32>, 5>,
    origin: u32,
    // 2 where the column and the row come before the channels, and else 0.
    first_channel: u32,
    writes_weights: u32,
}

@group(0) @binding(0) var<storage, read> image: array<u32>;
@group(0) @binding(1) var<storage, read_write> keys: array<u32>;
@group(0) @binding(2) var<storage, read_write> weights: array<f32>;

const D = {{ dimensions }};
const CORNERS = D + 1;

// The product of an f32, given as bits, and a scale. The host sees to it that it is below 2^29.
fn scaled(bits: u32, scale: vec4<u32>) -> Wide {
    let exponent = (bits >> 23u) & 0xffu;
    let mantissa = select((bits << 8u) | 0x80000000u, 0u, exponent == 0u);
    let top = wide_add(wide_product(mantissa, scale.y), Wide(wide_product(mantissa, scale.x).y, 0u));
    // Two bits are kept for rounding, which makes whole numbers of products such as 3 * (1 / 3).
    let quarters = shift_right_sticky(top, 155u - exponent - scale.z);
    let rounded = wide_add(quarters, Wide(2u, 0u));
    let magnitude = Wide((rounded.x >> 2u) | (rounded.y << 30u), rounded.y >> 2u);
    return select(magnitude, wide_sub(Wide(), magnitude), bits >= 0x80000000u);
}

fn times(a: Wide, factor: u32) -> Wide {
    return wide_add(wide_product(a.x, factor), Wide(0u, a.y * factor));
}

// A coordinate, as `cell * CORNERS + rest - CORNERS`. The offset keeps `rest` positive.
struct Coordinate {
    cell: i32,
    rest: Wide,
}

// Splits at the nearest multiple of CORNERS, with ties going down.
fn nearest(position: Wide) -> Coordinate {
    const BIAS = 0x80000000u / CORNERS;
    const HALF = Wide((CORNERS % 2u) << 31u, CORNERS / 2u);
    let whole = position.y + BIAS * CORNERS;
    let above = Wide(position.x, whole % CORNERS);
    let rounds_up = wide_less(HALF, above);
    let cell = bitcast<i32>(whole / CORNERS - BIAS) + i32(rounds_up);
    return Coordinate(cell, above + Wide(0u, select(u32(CORNERS), 0u, rounds_up)));
}

// One invocation finds the simplex around one pixel, and writes each corner's weight and one
// word of its key.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let x = take_from(&index, p.columns);
    let y = take_from(&index, p.rows);
    if index >= len(p.images) {
        return;
    }
    let n = p.images.start + index;

{% for i in range(dimensions) %}
{% if i < 2 %}
    var feature{{ i }} = bitcast<u32>(f32({{ "x" if i == 0 else "y" }}));
    if p.first_channel == 0u {
        feature{{ i }} = image[at4(p.image, n, {{ i }}u, y, x)];
    }
{% else %}
    let feature{{ i }} = image[at4(p.image, n, {{ i }}u - p.first_channel, y, x)];
{% endif %}
    let g{{ i }} = scaled(feature{{ i }}, p.scales[{{ i }}]);
{% endfor %}

    var later = Wide();
{% for j in range(dimensions, 0, -1) %}
    let c{{ j }} = nearest(wide_sub(later, times(g{{ j - 1 }}, {{ j }}u)));
    later = wide_add(later, g{{ j - 1 }});
{% endfor %}
    let c0 = nearest(later);

    let excess = c0.cell{% for j in range(1, dimensions + 1) %} + c{{ j }}.cell{% endfor %};
{% for j in range(dimensions + 1) %}
    let place{{ j }} = excess
        {%- for i in range(j) %} + i32(!wide_less(c{{ i }}.rest, c{{ j }}.rest)){% endfor %}
        {%- for i in range(j + 1, dimensions + 1) %} + i32(wide_less(c{{ j }}.rest, c{{ i }}.rest)){% endfor %};
    let turn{{ j }} = i32(place{{ j }} < 0) - i32(place{{ j }} > D);
    let rank{{ j }} = place{{ j }} + turn{{ j }} * CORNERS;
    let whole{{ j }} = i32(c{{ j }}.rest.y) - (1 + turn{{ j }}) * CORNERS;
    let t{{ j }} = (f32(whole{{ j }}) + f32(c{{ j }}.rest.x) * 0x1p-32f) / CORNERS;
{% endfor %}

    for (var k = 0; k < CORNERS; k++) {
        var key = p.origin + u32(k) * p.units[0][0] + n * p.units[4][3];
        var weight = f32(k == 0);
        let falling = (CORNERS - k) % CORNERS;
{% for j in range(dimensions + 1) %}
{% if j > 0 %}
        key += bitcast<u32>(c{{ j }}.cell + turn{{ j }} - i32(rank{{ j }} > D - k)) * p.units[{{ j // 4 }}][{{ j % 4 }}];
{% endif %}
        weight += t{{ j }} * (f32(rank{{ j }} == D - k) - f32(rank{{ j }} == falling));
{% endfor %}
        keys[at4(p.keys, n, y, x, u32(k))] = key;
        if p.writes_weights != 0u {
            weights[at4(p.weights, n, y, x, u32(k))] = weight;
        }
    }
}
