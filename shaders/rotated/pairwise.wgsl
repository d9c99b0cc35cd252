{% if rotated %}
{% include "rotated/iou.wgsl" %}
{% else %}
{% include "rotated/upright.wgsl" %}
{% endif %}

struct Params {
    rows: Span,
    columns: Span,
    a: Window,
    b: Window,
    iou: Window,
    angles: u32,
}

@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> iou: array<f32>;

const TILE = {{ tile }}u;
const WORKGROUP_SIZE = 2u * TILE;

// The tile's boxes of `a`, and then those of `b`.
var<workgroup> boxes: array<{% if rotated %}Rotated{% else %}vec4<f32>{% endif %}, WORKGROUP_SIZE>;

{% macro load(name) %}
        lead = vec4({% for column in range(4) %}{{ name }}[at + {{ column }}u], {% endfor %});
        {% if rotated %}angle = {{ name }}[at + 4u];{% endif %}
{% endmacro %}

fn load_box(lane: u32, corner: vec2<u32>) {
    var lead: vec4<f32>;
    var angle: f32;
    if lane < TILE {
        let at = at2(p.a, min(corner.x + lane, p.rows.end - 1u), 0u);
{{ load("a") }}
    } else {
        let at = at2(p.b, min(corner.y + lane - TILE, p.columns.end - 1u), 0u);
{{ load("b") }}
    }
    boxes[lane] = {% if rotated %}rotated_box(lead.xy, lead.zw, angle, p.angles){% else %}lead{% endif %};
}

// The row and column of a tile's pair. Integer division would be slow.
fn pair_at(index: u32, width: u32) -> vec2<u32> {
    let row = u32((f32(index) + 0.5) / f32(width));
    return vec2(row, index - row * width);
}

// One workgroup fills a tile of the result, and one invocation up to 32 pairs of it.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let corner = vec2(p.rows.start, p.columns.start) + TILE * group.xy;
    let size = min(vec2(p.rows.end, p.columns.end) - corner, vec2(TILE));
    load_box(lane, corner);
    workgroupBarrier();

    var near = 0u;
    for (var index = lane; index < size.x * size.y; index += WORKGROUP_SIZE) {
        let pair = pair_at(index, size.y);
        let at = at2(p.iou, corner.x + pair.x, corner.y + pair.y);
{% if rotated %}
        iou[at] = 0.0;
        near |= u32(may_overlap(boxes[pair.x], boxes[TILE + pair.y])) << (index / WORKGROUP_SIZE);
{% else %}
        iou[at] = upright_iou(boxes[pair.x], boxes[TILE + pair.y]);
{% endif %}
    }
{% if rotated %}
    // The few near pairs come after the rest, so that no invocation waits for another's.
    if near != 0u {
        for (; near != 0u; near &= near - 1u) {
            let pair = pair_at(lane + WORKGROUP_SIZE * firstTrailingBit(near), size.y);
            iou[at2(p.iou, corner.x + pair.x, corner.y + pair.y)] = rotated_iou(boxes[pair.x], boxes[TILE + pair.y]);
        }
    }
{% endif %}
}
