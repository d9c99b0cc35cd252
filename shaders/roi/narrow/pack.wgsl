{% include "shared/order.wgsl" %}

struct Params {
    images: Span,
    groups: Span,
    rows: Span,
    input: Window,
    packed: Window,
    channel_count: u32,
    // Height, then width.
    map_size: vec2<u32>,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
@group(0) @binding(1) var<storage, read_write> packed: array<u64>;

const LANES = 8u;
const PAIRS = {{ pairs }}u;

// One workgroup packs one row of a group of channels, as the `order_of` each value. A cell's
// channels lie together, in pairs. Channels past the end repeat the last one.
@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let y = p.rows.start + id.x;
    let group = p.groups.start + id.y;
    let image = p.images.start + id.z;
    let width = p.map_size.y;
    for (var pair = lane; pair < PAIRS * LANES; pair += LANES) {
        let channels = min(2u * (group * PAIRS * LANES + pair) + vec2(0u, 1u), vec2(p.channel_count - 1u));
        let low = at4(p.input, image, channels.x, y, 0u);
        let high = at4(p.input, image, channels.y, y, 0u);
        let to = at5(p.packed, image, group, y, 0u, pair);
        for (var x = 0u; x < width; x++) {
            let orders = bitcast<vec2<u32>>(vec2(order_of(input[low + x]), order_of(input[high + x])));
            packed[to + x * PAIRS * LANES] = u64(orders.x) | (u64(orders.y) << 32u);
        }
    }
}
