struct Params {
    rows: Span,
    columns: Span,
    keys: Window,
    order: Window,
    sorted_keys: Window,
    sorted_order: Window,
    len: u32,
    // Each `group` keys of a row are merged, from sorted runs of `run`. Both are powers of two.
    run: u32,
    group: u32,
    // The places of a row that are written.
    kept: u32,
    has_order: u32,
}

@group(0) @binding(0) var<storage, read> keys: array<u32>;
@group(0) @binding(1) var<storage, read> order: array<u32>;
@group(0) @binding(2) var<storage, read_write> sorted_keys: array<u32>;
@group(0) @binding(3) var<storage, read_write> sorted_order: array<u32>;

// Which of four columns lie before `end`, and hold keys that come before `key` at `column`.
fn come_before(row: u32, others: vec4<u32>, end: u32, key: u32, column: u32) -> vec4<bool> {
    let at = at2(p.keys, row, 0u) + min(others, vec4(end - 1u));
    let theirs = vec4(keys[at.x], keys[at.y], keys[at.z], keys[at.w]);
    let is_lower = (theirs < vec4(key)) | ((theirs == vec4(key)) & (others < vec4(column)));
    return is_lower & (others < vec4(end));
}

// One invocation places one key within its group, by a binary search of four runs at a time.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let column = take_from(&index, p.columns);
    if index >= len(p.rows) {
        return;
    }
    let row = p.rows.start + index;
    let key = keys[at2(p.keys, row, column)];
    let start = column & ~(p.group - 1u);
    let end = min(start + p.group, p.len);

    var counts = vec4(0u);
    for (var first = start; first < end; first += 4u * p.run) {
        let starts = first + vec4(0u, 1u, 2u, 3u) * p.run;
        var next = starts;
        for (var step = p.run / 2u; step > 0u; step /= 2u) {
            next = select(next, next + step, come_before(row, next + (step - 1u), end, key, column));
        }
        counts += next - starts + vec4<u32>(come_before(row, next, end, key, column));
    }
    let place = start + counts.x + counts.y + counts.z + counts.w;
    if place < p.kept {
        var origin = row * p.len + column;
        if p.has_order != 0u {
            origin = order[at2(p.order, row, column)];
        }
        sorted_keys[at2(p.sorted_keys, row, place)] = key;
        sorted_order[at2(p.sorted_order, row, place)] = origin;
    }
}
