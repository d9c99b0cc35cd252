// Put after a kernel that is instrumented; `src/gpu/checker` inserts the calls. An invocation keeps
// its first findings in private variables, with no branch, and publishes them once, at its end.
// These functions must not call each other or the kernel's.

{% if matrices %}
// Beside cooperative matrices, naga's SPIR-V for an atomic in a buffer is not valid.
@group(0) @binding(7) var<storage, read_write> {{ status }}: array<u32, 16>;
{% elif custom %}
@group(0) @binding(7) var<storage, read_write> {{ status }}: array<atomic<u32>, 16>;
{% endif %}

{% macro status_word(word) -%}
    {% if matrices %}{{ status }}[{{ word }}]{% else %}atomicLoad(&{{ status }}[{{ word }}]){% endif %}
{%- endmacro %}
{% macro publish(word, value) -%}
    {% if matrices %}{{ status }}[{{ word }}] = {{ value }}{% else %}atomicStore(&{{ status }}[{{ word }}], {{ value }}){% endif %}
{%- endmacro %}

// The bits of status word 8. Whoever sets one first writes the words that describe it, which are
// all that the host reads.
const INBOUNDS_FAULT = 1u;
const INBOUNDS_UNWRITTEN = 2u;
const INBOUNDS_LOOKALIKE = 4u;

const INBOUNDS_LOOP_LIMIT = {{ loop_limit }}u;
const INBOUNDS_CUT_BY_DRIVER = 0xffffffffu;

// A site, an index and a length. Sites count from 1.
var<private> inbounds_fault: vec3<u32>;
// A site and an index.
var<private> inbounds_unwritten: vec2<u32>;
var<private> inbounds_lookalike: bool;
var<private> inbounds_steps: u32;
var<private> inbounds_joint_steps: u32;
{% if quits_jointly %}
var<workgroup> inbounds_found: u32;
{% endif %}

fn inbounds_indexed(site: u32, index: u32, length: u32) {
    let first = (index >= length) & (inbounds_fault.x == 0u);
    inbounds_fault = select(inbounds_fault, vec3(site, index, length), first);
}

fn inbounds_loaded(site: u32, index: u32, poison: bool) {
    let first = poison & (inbounds_unwritten.x == 0u);
    inbounds_unwritten = select(inbounds_unwritten, vec2(site, index), first);
}

// Poison that was not loaded is data that happens to have the same bits.
fn inbounds_stored(poison: bool) {
    inbounds_lookalike |= poison & (inbounds_unwritten.x == 0u);
}

// Counts one round of any loop, and says whether it is one too many.
fn inbounds_step(site: u32) -> bool {
    let over = inbounds_steps >= INBOUNDS_LOOP_LIMIT;
    inbounds_fault = select(inbounds_fault, vec3(site, 0u, 0u), over & (inbounds_fault.x == 0u));
    inbounds_steps += u32(!over);
    return over;
}

// The same for a loop with a barrier in it, which the whole workgroup has to leave together.
fn inbounds_joint_step() -> bool {
    let over = inbounds_joint_steps >= INBOUNDS_LOOP_LIMIT;
    inbounds_joint_steps += u32(!over);
    return over;
}

fn inbounds_begin(inbounds_lane: u32) {
{% if custom and loops %}
    // After a fault the outputs are invalid, so an endless loop need not run out in every workgroup.
    let found = {{ status_word(8) }} & INBOUNDS_FAULT;
    inbounds_steps = found * INBOUNDS_LOOP_LIMIT;
{% if quits_jointly %}
    if inbounds_lane == 0u {
        inbounds_found = found;
    }
    inbounds_joint_steps = workgroupUniformLoad(&inbounds_found) * INBOUNDS_LOOP_LIMIT;
{% endif %}
{% endif %}
{% if shared %}
    // A variable, because a constant may not be a NaN.
    var inbounds_poison = {{ poison }}u;
{% for array in shared %}
    for (var inbounds_i = inbounds_lane; inbounds_i < {{ array.count }}u; inbounds_i += {{ workgroup_size }}u) {
        let inbounds_at = &{{ array.name }}
            {%- for step in array.steps %}[inbounds_i / {{ step[0] }}u % {{ step[1] }}u]{% endfor %};
        let inbounds_value = bitcast<{{ array.scalar }}>(inbounds_poison);
{% if array.atomic %}
        atomicStore(inbounds_at, inbounds_value);
{% elif array.width > 1 %}
        *inbounds_at = vec{{ array.width }}(inbounds_value);
{% else %}
        *inbounds_at = inbounds_value;
{% endif %}
    }
{% endfor %}
    workgroupBarrier();
{% endif %}
}

fn inbounds_end() {
{% if loops %}
    // A driver that has run out of iterations ends every later loop after one round. It may count
    // for several invocations together, so only trying a loop tells. Word 15 stays zero, which
    // the compiler cannot know.
    let wanted = {{ status_word(15) }} + 3u;
    var rounds = 0u;
    var trace = 1u;
    for (; rounds < wanted; rounds++) {
        trace *= 3u;
    }
    if trace != 27u && inbounds_fault.x == 0u {
        inbounds_fault.x = INBOUNDS_CUT_BY_DRIVER;
    }
{% endif %}
    let findings = u32(inbounds_fault.x != 0u) * INBOUNDS_FAULT
        + u32(inbounds_unwritten.x != 0u) * INBOUNDS_UNWRITTEN
        + u32(inbounds_lookalike) * INBOUNDS_LOOKALIKE;
    if findings != 0u {
{% if matrices %}
        // No finding is lost, but the words of two that are made at once may mix.
        let first = findings & ~{{ status }}[8];
        {{ status }}[8] |= findings;
{% else %}
        let first = findings & ~atomicOr(&{{ status }}[8], findings);
{% endif %}
        if (first & INBOUNDS_FAULT) != 0u {
            {{ publish(9, "inbounds_fault.x") }};
            {{ publish(10, "inbounds_fault.y") }};
            {{ publish(11, "inbounds_fault.z") }};
        }
        if (first & INBOUNDS_UNWRITTEN) != 0u {
            {{ publish(12, "inbounds_unwritten.x") }};
            {{ publish(13, "inbounds_unwritten.y") }};
        }
        if (first & INBOUNDS_LOOKALIKE) != 0u {
            {{ publish(14, "1u") }};
        }
    }
}
