@group(0) @binding(0) var<storage, read> values: array<f32>;
@group(0) @binding(1) var<storage, read> indices: array<i32>;
@group(0) @binding(2) var<storage, read_write> gathered: array<f32>;

// One invocation fetches one value, and trusts its index.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < arrayLength(&gathered) {
        gathered[id.x] = values[indices[id.x]];
    }
}
