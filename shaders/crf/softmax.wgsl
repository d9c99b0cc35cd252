{% include "crf/quad.wgsl" %}
{% include "crf/row_team.wgsl" %}
{% include "crf/stored.wgsl" %}

struct Params {
    pixels: Span,
    field: Window,
    labels: u32,
    lanes: u32,
}

@group(0) @binding(0) var<storage, read_write> field: array<Quad>;

const LOWEST = vec4(-0x1.fffffep127f);

{{ team_join("team_max", "f32", "max") }}

fn logits_of(pixel: u32, quad: u32) -> vec4<f32> {
    return select(LOWEST, opened(field[at2(p.field, pixel, quad)]), is_label(quad));
}

// exp(value - largest). The halves cannot overflow.
fn shares_of(values: vec4<f32>, quad: u32, largest: f32) -> vec4<f32> {
    let shares = exp(2.0 * max(0.5 * values - 0.5 * largest, vec4(-52.0)));
    return select(vec4(0.0), shares, is_label(quad));
}

// One team turns one pixel's logits into probabilities. Each member reads its first {{ held }} quads
// once, and any others three times.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let member = member_of(id.x);
    let pixel = member.pixel;
    let others = member.quad + {{ held }}u * team_lanes();

    var tops = LOWEST;
{% for i in range(held) %}
    let quad{{ i }} = member.quad + {{ i }}u * team_lanes();
    var held{{ i }} = LOWEST;
    if quad{{ i }} < quads() {
        held{{ i }} = logits_of(pixel, quad{{ i }});
        tops = max(tops, held{{ i }});
    }
{% endfor %}
    for (var quad = others; quad < quads(); quad += team_lanes()) {
        tops = max(tops, logits_of(pixel, quad));
    }
    let largest = team_max(member.team, max(max(tops.x, tops.y), max(tops.z, tops.w)));

    var sums = vec4(0.0);
{% for i in range(held) %}
    if quad{{ i }} < quads() {
        held{{ i }} = shares_of(held{{ i }}, quad{{ i }}, largest);
        sums += held{{ i }};
    }
{% endfor %}
    for (var quad = others; quad < quads(); quad += team_lanes()) {
        sums += shares_of(logits_of(pixel, quad), quad, largest);
    }
    let sum = team_sum(member.team, dot(sums, vec4(1.0)));

{% for i in range(held) %}
    if quad{{ i }} < quads() {
        field[at2(p.field, pixel, quad{{ i }})] = stored(held{{ i }} / sum);
    }
{% endfor %}
    for (var quad = others; quad < quads(); quad += team_lanes()) {
        field[at2(p.field, pixel, quad)] = stored(shares_of(logits_of(pixel, quad), quad, largest) / sum);
    }
}
