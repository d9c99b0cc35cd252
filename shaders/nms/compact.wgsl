{% include "nms/candidate.wgsl" %}

struct Params {
    places: Span,
    slots: Span,
    candidates: Window,
    alive: Window,
    alive_before: Window,
    survivors: Window,
    renumbers: u32,
}

@group(0) @binding(0) var<storage, read> candidates: array<Candidate>;
@group(0) @binding(1) var<storage, read> alive: array<u32>;
@group(0) @binding(2) var<storage, read> alive_before: array<u32>;
@group(0) @binding(3) var<storage, read_write> survivors: array<Candidate>;

// One invocation copies one box that is alive, if its slot among those is this launch's.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let place = p.places.start + id.x;
    if place >= p.places.end {
        return;
    }
    let slot = alive_before[at1(p.alive_before, place)];
    if alive[at1(p.alive, place)] != 0u && slot - p.slots.start < len(p.slots) {
        survivors[at1(p.survivors, slot)] = candidates[at1(p.candidates, place)];
        survivors[at1(p.survivors, slot)].place = select(place, slot, p.renumbers != 0u);
    }
}
