{% include "nms/candidate.wgsl" %}

struct Params {
    places: Span,
    slots: Span,
    candidates: Window,
    alive: Window,
    kept_before: Window,
    keep: Window,
}

@group(0) @binding(0) var<storage, read> candidates: array<Candidate>;
@group(0) @binding(1) var<storage, read> alive: array<u32>;
@group(0) @binding(2) var<storage, read> kept_before: array<u32>;
@group(0) @binding(3) var<storage, read_write> keep: array<u32>;

// One invocation writes one kept box's index, if its slot in the result is this launch's.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let place = p.places.start + id.x;
    if place >= p.places.end {
        return;
    }
    let slot = kept_before[at1(p.kept_before, place)];
    if alive[at1(p.alive, place)] != 0u && slot - p.slots.start < len(p.slots) {
        keep[at1(p.keep, slot)] = candidates[at1(p.candidates, place)].index;
    }
}
