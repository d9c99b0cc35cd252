{% include "detection/coder.wgsl" %}
{% include "shared/wide.wgsl" %}
{% include "rotated/turn.wgsl" %}
{% include "detection/boxes.wgsl" %}

struct Params {
    rows: Span,
    input: Window,
    references: Window,
    output: Window,
    format: Format,
    coder: Coder,
}

@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read> references: array<f32>;
@group(0) @binding(2) var<storage, read_write> output: array<u32>;

fn encoded(box: Row, reference: Row) -> Row {
    var half_sides = half_sides_of(box);
    var turn = 0.0;
    if is_rotated() {
        // In 2^-32 of a turn, and in the angles' own direction.
        let unit = p.format.angles & 1u;
        let whole = wide_sub(turn_of(box.angle, unit), turn_of(reference.angle, unit));
        // A box is the same after half a turn, and after a quarter if its sides swap.
        let dropped_bits = 1u + p.coder.swap_sides;
        turn = f32(bitcast<i32>(whole.y << dropped_bits) >> dropped_bits) * (6.2831853 / 4294967296.0);
        if p.coder.swap_sides != 0u && (quarters_of(whole) & 1u) != 0u {
            half_sides = half_sides.yx;
        }
    }
    let unit = half_sides_of(reference);
    let shift = to_box_axes(0.5 * centre_of(box) - 0.5 * centre_of(reference), axis_of(reference));
    let change = vec4(shift / unit, log(half_sides) - log(unit));
    return Row(p.coder.weights * change, p.coder.angle_weight * turn);
}

// One invocation codes one box.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = p.rows.start + id.x;
    if row >= p.rows.end {
        return;
    }
    let at = vec3(at2(p.input, row, 0u), at2(p.references, row, 0u), at2(p.output, row, 0u));
    let box = {{ load("input", "at.x") }};
    let reference = {{ load("references", "at.y") }};
    let coded = encoded(box, reference);
    let is_sound = has_area(box) & has_area(reference) & is_finite_row(coded);
    let deltas = Row(select(vec4(0.0), coded.lead, is_sound), select(0.0, coded.angle, is_sound));
    {{ store("output", "at.z", "deltas", "true") }}
}
