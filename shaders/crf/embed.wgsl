{% if rounds %}
{% include "crf/rounded.wgsl" %}
{% else %}
{% include "crf/exact.wgsl" %}
{% endif %}

struct Params {
    images: Span,
    rows: Span,
    columns: Span,
    image: Window,
    keys: Window,
    weights: Window,
    // Each feature's factor, as `scaled` takes it.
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

    var later = Position();
{% for j in range(dimensions, 0, -1) %}
    let c{{ j }} = nearest(minus_times(later, g{{ j - 1 }}, {{ j }}u));
    later = plus(later, g{{ j - 1 }});
{% endfor %}
    let c0 = nearest(later);

    let excess = c0.cell{% for j in range(1, dimensions + 1) %} + c{{ j }}.cell{% endfor %};
{% for j in range(dimensions + 1) %}
    let place{{ j }} = excess
        {%- for i in range(j) %} + i32(!has_less_rest(c{{ i }}, c{{ j }})){% endfor %}
        {%- for i in range(j + 1, dimensions + 1) %} + i32(has_less_rest(c{{ j }}, c{{ i }})){% endfor %};
    let turn{{ j }} = i32(place{{ j }} < 0) - i32(place{{ j }} > D);
    let rank{{ j }} = place{{ j }} + turn{{ j }} * CORNERS;
    let t{{ j }} = offset_of(c{{ j }}, turn{{ j }}) / CORNERS;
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
