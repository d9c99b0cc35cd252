{% include "shared/order.wgsl" %}

struct Params {
    elements: Span,
    input: Window,
    extremes: Window,
    // The bits of the least and the greatest value that is allowed.
    allowed: vec2<u32>,
    // How many channels are measured, and the values in a plane of one.
    channels: u32,
    cells: u32,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
// For each channel, the bits of the largest magnitude below zero, and of that above it.
@group(0) @binding(1) var<storage, read_write> extremes: array<atomic<u32>>;

const WORKGROUP_SIZE = 64u;
const PER_INVOCATION = {{ per_invocation }}u;

fn note_extremes(plane: u32, least: i32, greatest: i32) {
    if p.channels != 0u {
        atomicMax(&extremes[at2(p.extremes, plane % p.channels, 0u)], u32(-least));
        atomicMax(&extremes[at2(p.extremes, plane % p.channels, 1u)], u32(greatest));
    }
}

// One workgroup checks WORKGROUP_SIZE * PER_INVOCATION values. Status word 0 gets the complement of the
// first index whose value is not allowed.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let start = p.elements.start + group.x * WORKGROUP_SIZE * PER_INVOCATION;
    let end = min(start + WORKGROUP_SIZE * PER_INVOCATION, p.elements.end);
    var plane = (start + lane) / p.cells;
    var least = 0;
    var greatest = 0;
    var fault = 0u;
    for (var i = start + lane; i < end; i += WORKGROUP_SIZE) {
        if i - plane * p.cells >= p.cells {
            note_extremes(plane, least, greatest);
            plane = i / p.cells;
            least = 0;
            greatest = 0;
        }
        let order = order_of(input[at1(p.input, i)]);
        least = min(least, order);
        greatest = max(greatest, order);
        let is_allowed = (order >= order_of(p.allowed.x)) & (order <= order_of(p.allowed.y));
        fault = max(fault, select(~i, 0u, is_allowed));
    }
    if fault != 0u {
        atomicMax(&status[0], fault);
    }
    note_extremes(plane, least, greatest);
}
