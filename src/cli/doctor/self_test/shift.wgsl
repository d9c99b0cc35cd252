@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read_write> output: array<f32>;

@compute @workgroup_size(1)
fn main() {
    let len = arrayLength(&input);
    for (var index = 0u; index < len; index++) {
        output[index] = input[(index + 1u) % len];
    }
}
