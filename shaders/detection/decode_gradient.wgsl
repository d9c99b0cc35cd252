{% include "detection/coder.wgsl" %}
{% include "detection/boxes.wgsl" %}

struct Params {
    rows: Span,
    input: Window,
    references: Window,
    gradient: Window,
    output: Window,
    format: Format,
    coder: Coder,
}

@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read> references: array<f32>;
@group(0) @binding(2) var<storage, read> gradient: array<f32>;
@group(0) @binding(3) var<storage, read_write> output: array<u32>;

// One invocation computes the gradient of one row of deltas. A row that decodes to NaN gets NaN,
// unless the loss has shut it out.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = p.rows.start + id.x;
    if row >= p.rows.end {
        return;
    }
    let at = vec4(at2(p.input, row, 0u), at2(p.references, row, 0u), at2(p.gradient, row, 0u), at2(p.output, row, 0u));
    let deltas = {{ load("input", "at.x") }};
    let reference = {{ load("references", "at.y") }};
    let upstream = {{ load("gradient", "at.z") }};
    let box = decoded(deltas, reference);
    let is_valid = is_finite_row(deltas) & is_finite_row(reference) & is_finite_row(box);

    let of_centre = upstream.lead.xy + select(upstream.lead.zw, vec2(0.0), is_rotated());
    let of_half_sides = select(upstream.lead.zw - upstream.lead.xy, 2.0 * upstream.lead.zw, is_rotated());
    let half_sides = half_sides_of(reference);
    let growth = deltas.lead.zw / p.coder.weights.zw;
    let of_shift = 2.0 * to_box_axes(of_centre, axis_of(reference)) * half_sides;
    let of_growth = select(vec2(0.0), of_half_sides * half_sides * exp(growth), growth <= vec2(LARGEST_GROWTH));
    let of_angle = upstream.angle / p.coder.angle_weight * p.coder.units_per_radian;

    let bits = bitcast<vec4<u32>>(upstream.lead) | vec4(bitcast<u32>(upstream.angle));
    let is_shut_out = all((bits << vec4(1u)) == vec4(0u));
    let lead = select(vec4(of_shift, of_growth) / p.coder.weights, vec4(0.0), is_shut_out);
    let slopes = Row(lead, of_angle);
    let has_slopes = is_valid | is_shut_out;
    {{ store("output", "at.w", "slopes", "has_slopes") }}
}
