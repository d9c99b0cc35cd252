struct Params {
    runs: Span,
    indices: Window,
    ranges: Window,
    run: u32,
    len: u32,
    columns: u32,
}

@group(0) @binding(0) var<storage, read> indices: array<u32>;
@group(0) @binding(1) var<storage, read_write> ranges: array<vec2<u32>>;

// One invocation finds the least index in one run of rows, and one past the greatest. A missing
// index has all bits set, and so changes neither.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let run = p.runs.start + id.x;
    if run >= p.runs.end {
        return;
    }
    var range = vec2(0xffffffffu, 0u);
    for (var row = run * p.run; row < min(run * p.run + p.run, p.len); row++) {
        for (var column = 0u; column < p.columns; column++) {
            let index = indices[at2(p.indices, row, column)];
            range = vec2(min(range.x, index), max(range.y, index + 1u));
        }
    }
    ranges[at1(p.ranges, run)] = range;
}
