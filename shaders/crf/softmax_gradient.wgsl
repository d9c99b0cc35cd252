{% include "crf/row_team.wgsl" %}
{% include "crf/stored.wgsl" %}

struct Params {
    pixels: Span,
    probabilities: Window,
    gradient: Window,
    total: Window,
    labels: u32,
    lanes: u32,
}

@group(0) @binding(0) var<storage, read> probabilities: array<Quad>;
@group(0) @binding(1) var<storage, read_write> gradient: array<Quad>;
@group(0) @binding(2) var<storage, read_write> total: array<Quad>;

// One team turns the gradient of one pixel's probabilities into that of its logits, and adds it
// to the total.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let member = member_of(id.x);
    let pixel = member.pixel;
    var part = 0.0;
    for (var quad = member.quad; quad < quads(); quad += team_lanes()) {
        let own = opened(probabilities[at2(p.probabilities, pixel, quad)]);
        part += dot(own, opened(gradient[at2(p.gradient, pixel, quad)]));
    }
    let mean = team_sum(member.team, part);
    for (var quad = member.quad; quad < quads(); quad += team_lanes()) {
        let own = opened(probabilities[at2(p.probabilities, pixel, quad)]);
        let result = own * (opened(gradient[at2(p.gradient, pixel, quad)]) - mean);
        gradient[at2(p.gradient, pixel, quad)] = stored(result);
        let place = at2(p.total, pixel, quad);
        total[place] = stored(opened(total[place]) + result);
    }
}
