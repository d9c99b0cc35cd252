{% include "shared/order.wgsl" %}
{% include "nms/candidate.wgsl" %}
{% if rotated %}
{% include "nms/rotated.wgsl" %}
{% else %}
{% include "nms/upright.wgsl" %}
{% endif %}

struct Params {
    spots: Span,
    places: Span,
    // The boxes of `kept`, of which the first `kept_count` suppress.
    slots: Span,
    candidates: Window,
    kept: Window,
    kept_count: Window,
    alive: Window,
{{ criterion }}
}

@group(0) @binding(0) var<storage, read> candidates: array<Candidate>;
@group(0) @binding(1) var<storage, read> kept: array<Candidate>;
@group(0) @binding(2) var<storage, read> kept_count: array<u32>;
@group(0) @binding(3) var<storage, read_write> alive: array<u32>;

const WORKGROUP_SIZE = {{ workgroup_size }}u;
const HELD = {{ held }}u;
const BLOCK = {{ block }}u;
// The kept boxes of one round. Their pairs with the held candidates are the bits of a word.
const ROUND = 32u / HELD;
const ROUND_BITS = (1u << ROUND) - 1u;
// A reach that meets nothing.
const NOWHERE = vec4(-BELOW_ALL, -BELOW_ALL, BELOW_ALL, BELOW_ALL);

// The joint reach of the workgroup's candidates, and the kept boxes that meet it, in any order.
var<workgroup> bounds: array<atomic<i32>, 4>;
var<workgroup> suppressors: array<u32, BLOCK>;
var<workgroup> rival_count: atomic<u32>;

fn list_rivals(lane: u32, own: vec4<i32>) {
    if lane == 0u {
{% for edge in range(4) %}
        atomicStore(&bounds[{{ edge }}], NOWHERE[{{ edge }}]);
{% endfor %}
        atomicStore(&rival_count, 0u);
    }
    workgroupBarrier();
    atomicMin(&bounds[0], own.x);
    atomicMin(&bounds[1], own.y);
    atomicMax(&bounds[2], own.z);
    atomicMax(&bounds[3], own.w);
    workgroupBarrier();
    let low = vec2(atomicLoad(&bounds[0]), atomicLoad(&bounds[1]));
    let joint = vec4(low, atomicLoad(&bounds[2]), atomicLoad(&bounds[3]));
    let end = p.slots.start + min(kept_count[at1(p.kept_count, 0u)], len(p.slots));
    for (var slot = p.slots.start + lane; slot < end; slot += WORKGROUP_SIZE) {
        if meets(joint, kept[at1(p.kept, slot)].hull) {
            suppressors[atomicAdd(&rival_count, 1u)] = at1(p.kept, slot);
        }
    }
    workgroupBarrier();
}

// One workgroup holds WORKGROUP_SIZE * HELD candidates, and clears those of this launch's places that a
// kept box suppresses. All its invocations read the same kept box at once.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let first_spot = p.spots.start + group.x * WORKGROUP_SIZE * HELD + lane;
    var open = 0u;
    var own = NOWHERE;
{% for h in range(held) %}
    var reach{{ h }} = NOWHERE;
    var category{{ h }} = 0;
    var size{{ h }} = 0.0;
    if first_spot + {{ h }}u * WORKGROUP_SIZE < p.spots.end {
        let candidate = candidates[at1(p.candidates, first_spot + {{ h }}u * WORKGROUP_SIZE)];
        let place = candidate.place;
        if place - p.places.start < len(p.places) && alive[at1(p.alive, place)] != 0u {
            reach{{ h }} = reach(candidate);
            category{{ h }} = candidate.category;
{% if rotated %}
            size{{ h }} = candidate.size;
{% endif %}
            own = vec4(min(own.xy, reach{{ h }}.xy), max(own.zw, reach{{ h }}.zw));
            open |= ROUND_BITS << ({{ h }}u * ROUND);
        }
    }
{% endfor %}
    list_rivals(lane, own);

    let count = atomicLoad(&rival_count);
    for (var next = 0u; next < count; next += ROUND) {
        var near = 0u;
{% for k in range(32 // held) %}
        let suppressor{{ k }} = suppressors[min(next + {{ k }}u, count - 1u)];
        let hull{{ k }} = kept[suppressor{{ k }}].hull;
{% if rotated %}
        let rival_size{{ k }} = kept[suppressor{{ k }}].size;
{% endif %}
{% if classes %}
        let rival_category{{ k }} = kept[suppressor{{ k }}].category;
{% endif %}
{% for h in range(held) %}
        near |= select(0u, 1u << ({{ h }}u * ROUND + {{ k }}u), meets(reach{{ h }}, hull{{ k }})
            {%- if rotated %} & are_alike(size{{ h }}, rival_size{{ k }}){% endif %}
            {%- if classes %} & (category{{ h }} == rival_category{{ k }}){% endif %});
{% endfor %}
{% endfor %}
        near &= open;
        // Software drivers run a loop's body once even for no lane, but can skip a branch.
        if near != 0u {
            while near != 0u {
                let bit = firstTrailingBit(near);
                let candidate = candidates[at1(p.candidates, first_spot + bit / ROUND * WORKGROUP_SIZE)];
                if suppresses(kept[suppressors[min(next + bit % ROUND, count - 1u)]], candidate) {
                    alive[at1(p.alive, candidate.place)] = 0u;
                    open &= ~(ROUND_BITS << (bit / ROUND * ROUND));
                }
                near &= (near - 1u) & open;
            }
        }
    }
}
