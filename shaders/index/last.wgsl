struct Params {
    items: Span,
    targets: Span,
    rows: Window,
    last_items: Window,
}

@group(0) @binding(0) var<storage, read_write> rows: array<u32>;
@group(0) @binding(1) var<storage, read_write> last_items: array<atomic<u32>>;

const NO_ROW = 0xffffffffu;

// One invocation handles one item. The first pass finds the last item that names each row, and the
// second takes the row away from all the others.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let item = p.items.start + id.x;
    if item >= p.items.end {
        return;
    }
    let row = rows[at1(p.rows, item)];
    if row - p.targets.start >= len(p.targets) {
        return;
    }
{% if pass == "discard" %}
    if atomicLoad(&last_items[at1(p.last_items, row)]) != item {
        rows[at1(p.rows, item)] = NO_ROW;
    }
{% elif pass == "find" %}
    atomicMax(&last_items[at1(p.last_items, row)], item);
{% endif %}
}
