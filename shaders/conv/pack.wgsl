{% include "conv/filter.wgsl" %}

const SLOTS = 8u;

// Packed weights are [group, block of output channels, step, line, slot], where a line is one
// input channel and tap of the step, and a slot is one output channel of the block.
// One invocation writes up to SLOTS slots of one line.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let first_slot = p.slots.start + SLOTS * take(&index, div_ceil(len(p.slots), SLOTS));
    let line = take_from(&index, p.lines);
    let step_index = take_from(&index, p.steps);
    let block = take_from(&index, p.blocks);
    let group = take_from(&index, p.groups);
    if index != 0u {
        return;
    }

    index = step_index;
    let run = take(&index, p.runs.x);
    let tap = vec2(run * p.run_taps + line % p.run_taps, take(&index, p.runs.y));
    let c = index * p.chunk + line / p.run_taps;
    var k = block * p.block + first_slot;
    var phase = vec2(take(&k, p.phases.x), 0u);
    phase.y = take(&k, p.phases.y);
    for (var slot = first_slot; slot < min(first_slot + SLOTS, p.slots.end); slot++) {
        packed[at5(p.packed, group, block, step_index, line, slot)] = filter_value(group, k, c, phase, tap);
        phase.x = select(phase.x + 1u, 0u, phase.x + 1u == p.phases.x);
        phase.y += u32(phase.x == 0u);
        k += u32(phase.y == p.phases.y);
        phase.y = select(phase.y, 0u, phase.y == p.phases.y);
    }
}
