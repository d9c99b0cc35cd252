struct Params {
    places: Span,
    slots: Span,
    candidates: Window,
    kept: Window,
    kept_count: Window,
    alive: Window,
    wide_ratio: vec3<i32>,
    ratio: f32,
    inset: f32,
    over_smaller: u32,
}

@group(0) @binding(0) var<storage, read> candidates: array<Candidate>;
@group(0) @binding(1) var<storage, read> kept: array<Candidate>;
@group(0) @binding(2) var<storage, read> kept_count: array<u32>;
// Workgroups share candidates, but only ever clear them, so their order does not matter.
@group(0) @binding(3) var<storage, read_write> alive: array<atomic<u32>>;

const LANES = {{ lanes }}u;
const HELD = {{ held }}u;
const SLOTS = {{ slots }}u;
// The kept boxes of one round. Their pairs with the held candidates are the bits of a word.
const ROUND = 32u / HELD;
const ROUND_BITS = (1u << ROUND) - 1u;

// One invocation holds HELD later candidates, and clears those that any of SLOTS kept boxes
// suppresses. A whole workgroup reads the same kept box at once.
@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let start = p.slots.start + group.y * SLOTS;
    let end = min(min(start + SLOTS, p.slots.end), kept_count[at1(p.kept_count, 0u)]);
    if start >= end {
        return;
    }
    let first_place = p.places.start + group.x * LANES * HELD + lane;
    var open = 0u;
{% for h in range(held) %}
    let place{{ h }} = first_place + {{ h }}u * LANES;
    var reach{{ h }} = vec4<i32>();
    var category{{ h }} = 0;
    if place{{ h }} < p.places.end && atomicLoad(&alive[at1(p.alive, place{{ h }})]) != 0u {
        let candidate = candidates[at1(p.candidates, place{{ h }})];
        reach{{ h }} = reach(candidate);
        category{{ h }} = candidate.category;
        open |= ROUND_BITS << ({{ h }}u * ROUND);
    }
{% endfor %}
    if open == 0u {
        return;
    }

    for (var slot = start; slot < end; slot += ROUND) {
        var near = 0u;
{% for k in range(32 // held) %}
        let entry{{ k }} = at1(p.kept, min(slot + {{ k }}u, end - 1u));
        let hull{{ k }} = kept[entry{{ k }}].hull;
{% if classes %}
        let kept_category{{ k }} = kept[entry{{ k }}].category;
{% endif %}
{% for h in range(held) %}
        near |= select(0u, 1u << ({{ h }}u * ROUND + {{ k }}u), meets(reach{{ h }}, hull{{ k }})
            {%- if classes %} & (category{{ h }} == kept_category{{ k }}){% endif %});
{% endfor %}
{% endfor %}
        near &= open;
        if near != 0u {
            while near != 0u {
                let bit = firstTrailingBit(near);
                let place = first_place + bit / ROUND * LANES;
                let rival = kept[at1(p.kept, min(slot + bit % ROUND, end - 1u))];
                if suppresses(rival, candidates[at1(p.candidates, place)]) {
                    atomicStore(&alive[at1(p.alive, place)], 0u);
                    open &= ~(ROUND_BITS << (bit / ROUND * ROUND));
                }
                near &= (near - 1u) & open;
            }
        }
    }
}
