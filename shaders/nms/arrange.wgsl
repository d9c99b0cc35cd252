struct Params {
    places: Span,
    rows: Span,
    keys: Window,
    order: Window,
    boxes: Window,
    classes: Window,
    candidates: Window,
    alive: Window,
    has_classes: u32,
}

@group(0) @binding(0) var<storage, read> keys: array<u32>;
@group(0) @binding(1) var<storage, read> order: array<u32>;
@group(0) @binding(2) var<storage, read> boxes: array<vec4<u32>>;
@group(0) @binding(3) var<storage, read> classes: array<i32>;
@group(0) @binding(4) var<storage, read_write> candidates: array<Candidate>;
@group(0) @binding(5) var<storage, read_write> alive: array<u32>;

// One invocation fetches the box for one place in the sorted order, if it is in this launch's rows.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let place = p.places.start + id.x;
    if place >= p.places.end {
        return;
    }
    let row = order[at1(p.order, place)];
    if row - p.rows.start >= len(p.rows) {
        return;
    }
    var category = 0;
    if p.has_classes != 0u {
        category = classes[at1(p.classes, row)];
    }
    let bits = boxes[at1(p.boxes, row)];
    let hull = vec4(order_of(bits.x), order_of(bits.y), order_of(bits.z), order_of(bits.w));
    candidates[at1(p.candidates, place)] = Candidate(hull, category, row, place);
    alive[at1(p.alive, place)] = u32(keys[at1(p.keys, place)] != DROPPED);
}
