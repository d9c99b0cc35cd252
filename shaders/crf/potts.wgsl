struct Params {
    quads: Span,
    base: Window,
    spatial: Window,
    bilateral: Window,
    output: Window,
    weights: vec2<f32>,
}

@group(0) @binding(0) var<storage, read> base: array<vec4<f32>>;
@group(0) @binding(1) var<storage, read> spatial: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read> bilateral: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read_write> output: array<vec4<f32>>;

// One invocation does for one quad what `mix` does, where each matrix is a multiple of the identity.
@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = p.quads.start + id.x;
    if i < p.quads.end {
        let support = mat2x4(spatial[at1(p.spatial, i)], bilateral[at1(p.bilateral, i)]) * p.weights;
        output[at1(p.output, i)] = base[at1(p.base, i)] + support;
    }
}
