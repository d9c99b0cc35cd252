{% include "sort/tally.wgsl" %}

struct Params {
    runs: Span,
    places: Span,
    keys: Window,
    order: Window,
    starts: Window,
    sorted_keys: Window,
    sorted_order: Window,
    len: u32,
    shift: u32,
}

@group(0) @binding(0) var<storage, read> keys: array<u32>;
@group(0) @binding(1) var<storage, read> order: array<u32>;
@group(0) @binding(2) var<storage, read> starts: array<u32>;
@group(0) @binding(3) var<storage, read_write> sorted_keys: array<u32>;
@group(0) @binding(4) var<storage, read_write> sorted_order: array<u32>;

// One invocation moves one run of keys to their places by one digit, if those are this launch's.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let run = p.runs.start + id.x;
    if run >= p.runs.end {
        return;
    }
    var tally = Tally();
    for (var i = run * RUN; i < min(run * RUN + RUN, p.len); i++) {
        let key = keys[at1(p.keys, i)];
        let digit = digit_of(key);
        let place = starts[at2(p.starts, digit, run)] + count_of(tally, digit);
        tally += one_of(digit);
        var origin = i;
        if p.shift != 0u {
            origin = order[at1(p.order, i)];
        }
        if place - p.places.start < len(p.places) {
            sorted_keys[at1(p.sorted_keys, place)] = key;
            sorted_order[at1(p.sorted_order, place)] = origin;
        }
    }
}
