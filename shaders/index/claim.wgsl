struct Params {
    items: Span,
    targets: Span,
    rows: Window,
    owners: Window,
}

@group(0) @binding(0) var<storage, read_write> rows: array<u32>;
@group(0) @binding(1) var<storage, read_write> owners: array<atomic<u32>>;

const NO_ROW = 0xffffffffu;

// One invocation claims one item's row, and the last item wins. Or, once all have, it takes the
// row away from an item that lost.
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
{% if settle %}
    if atomicLoad(&owners[at1(p.owners, row)]) != item {
        rows[at1(p.rows, item)] = NO_ROW;
    }
{% else %}
    atomicMax(&owners[at1(p.owners, row)], item);
{% endif %}
}
