struct Params {
    rows: Span,
    boxes: Window,
    corners: Window,
    is_centred: u32,
}

@group(0) @binding(0) var<storage, read> boxes: array<vec4<f32>>;
@group(0) @binding(1) var<storage, read_write> corners: array<vec4<f32>>;

fn are_finite(values: vec4<f32>) -> bool {
    let exponents = (bitcast<vec4<u32>>(values) | vec4(p.boxes.zero)) & vec4(0x7f800000u);
    return all(exponents != vec4(0x7f800000u));
}

// One invocation gives one box its low corner and its high one. A box that is not finite becomes
// empty, and so overlaps nothing.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = p.rows.start + id.x;
    if row >= p.rows.end {
        return;
    }
    let given = boxes[at1(p.boxes, row)];
    let sorted = vec4(min(given.xy, given.zw), max(given.xy, given.zw));
    let centred = vec4(given.xy - 0.5 * given.zw, given.xy + 0.5 * given.zw);
    let found = select(sorted, centred, p.is_centred != 0u);
    corners[at1(p.corners, row)] = select(vec4(0.0), found, are_finite(given) & are_finite(found));
}
