{% include "nms/candidate.wgsl" %}

struct Params {
    spots: Span,
    places: Span,
    order: Window,
    candidates: Window,
    regrouped: Window,
}

@group(0) @binding(0) var<storage, read> order: array<u32>;
@group(0) @binding(1) var<storage, read> candidates: array<Candidate>;
@group(0) @binding(2) var<storage, read_write> regrouped: array<Candidate>;

// One invocation fetches the candidate for one spot, if it is in this launch's places.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let spot = p.spots.start + id.x;
    if spot >= p.spots.end {
        return;
    }
    let place = order[at1(p.order, spot)];
    if place - p.places.start < len(p.places) {
        regrouped[at1(p.regrouped, spot)] = candidates[at1(p.candidates, place)];
    }
}
