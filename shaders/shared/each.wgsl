// The entry point of a kernel that calls its own `visit` once for each of `p.elements`.

const WORKGROUP_SIZE = 128u;
const PER_INVOCATION = 4u;

// One workgroup visits WORKGROUP_SIZE * PER_INVOCATION consecutive elements.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    for (var round = 0u; round < PER_INVOCATION; round++) {
        let i = p.elements.start + (group.x * PER_INVOCATION + round) * WORKGROUP_SIZE + lane;
        if i < p.elements.end {
            visit(i);
        }
    }
}

