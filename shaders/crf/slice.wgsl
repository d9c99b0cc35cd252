{% include "crf/shard.wgsl" %}
{% include "crf/row_part.wgsl" %}
{% include "crf/stored.wgsl" %}

struct Params {
    pixels: Span,
    shard: Span,
    group: Span,
    // At most {{ corners }} of the corners. Other launches add the rest.
    corners: Span,
    corner_vertices: Window,
    corner_weights: Window,
    totals: Window,
    values: Window,
    base: Window,
    output: Window,
    factor: f32,
    has_base: u32,
    adds: u32,
    normalises: u32,
    first: u32,
}

@group(0) @binding(0) var<storage, read> corner_vertices: array<u32>;
@group(0) @binding(1) var<storage, read> corner_weights: array<f32>;
@group(0) @binding(2) var<storage, read> totals: array<f32>;
@group(0) @binding(3) var<storage, read> values: array<Quad>;
@group(0) @binding(4) var<storage, read> base: array<Quad>;
@group(0) @binding(5) var<storage, read_write> output: array<Quad>;

const NO_VERTEX = 0xffffffffu;

// One invocation interpolates one pixel between its corners, for its part of the quads.
@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let part = row_part_of(id.x, p.pixels);
    let pixel = part.row;
    if pixel >= p.pixels.end {
        return;
    }
    var scale = p.factor;
    if p.normalises != 0u {
        scale /= totals[at1(p.totals, pixel)];
    }
{% for k in range(corners) %}
    let corner{{ k }} = min(p.corners.start + {{ k }}u, p.corners.end - 1u);
    let vertex{{ k }} = corner_vertices[at2(p.corner_vertices, pixel, corner{{ k }})] | select(NO_VERTEX, 0u, {{ k }}u < len(p.corners));
    let weight{{ k }} = scale * corner_weights[at2(p.corner_weights, pixel, corner{{ k }})];
{% endfor %}
    for (var quad = part.quad; quad < p.group.end; quad += part.spacing) {
        var sum = vec4(0.0);
{% for k in range(corners) %}
        if holds(p.shard, vertex{{ k }}) {
            sum += weight{{ k }} * opened(values[at2(p.values, vertex{{ k }}, quad)]);
        }
{% endfor %}
        if (p.first == 0u) | (p.adds != 0u) {
            sum += opened(output[at2(p.output, pixel, quad)]);
        } else if p.has_base != 0u {
            sum += opened(base[at2(p.base, pixel, quad)]);
        }
        output[at2(p.output, pixel, quad)] = stored(sum);
    }
}
