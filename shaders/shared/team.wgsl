// Invocations of one workgroup that combine their values. Every invocation of the workgroup must
// call these functions together. The order follows from the team's size alone.
// The kernel defines `team_lanes()`, a power of two. In `Team`, Tint would not see that it is uniform.

const WORKGROUP_SIZE = {{ 256 if coalesced else 64 }}u;

// An invocation's place in its team, whose threads lie `spacing` apart.
struct Team {
    thread: u32,
    lane: u32,
    spacing: u32,
}

// Defines `name(team, own)`, which gives every lane the `join` of all their values.
{% macro team_join(name, type, join) %}
{% if coalesced %}
var<workgroup> {{ name }}_parts: array<{{ type }}, WORKGROUP_SIZE>;
{% endif %}

fn {{ name }}(team: Team, own: {{ type }}) -> {{ type }} {
    var total = own;
{% if coalesced %}
    if team_lanes() > 1u {
        {{ name }}_parts[team.thread] = own;
        workgroupBarrier();
        for (var reach = team_lanes() / 2u; reach > 0u; reach /= 2u) {
            if team.lane < reach {
                total = {{ join }}(total, {{ name }}_parts[team.thread + reach * team.spacing]);
                {{ name }}_parts[team.thread] = total;
            }
            workgroupBarrier();
        }
        total = {{ name }}_parts[team.thread - team.lane * team.spacing];
        workgroupBarrier();
    }
{% endif %}
    return total;
}
{% endmacro %}

// Defines `add(a, b)`, and `team_sum(team, own)` with it.
{% macro team_addition(type) %}
fn add(a: {{ type }}, b: {{ type }}) -> {{ type }} {
    return a + b;
}

{{ team_join("team_sum", type, "add") }}
{% endmacro %}

// Defines `team_sums(team, own)`, which gives the sum of the earlier lanes' values, and of all.
{% macro team_scan(type) %}
var<workgroup> running_sums: array<{{ type }}, WORKGROUP_SIZE>;

struct TeamSums {
    before: {{ type }},
    total: {{ type }},
}

fn team_sums(team: Team, own: {{ type }}) -> TeamSums {
    var sum = own;
    var before = {{ type }}(0);
    if team_lanes() > 1u {
        running_sums[team.thread] = sum;
        workgroupBarrier();
        for (var reach = 1u; reach < team_lanes(); reach *= 2u) {
            if team.lane >= reach {
                sum += running_sums[team.thread - reach * team.spacing];
            }
            workgroupBarrier();
            running_sums[team.thread] = sum;
            workgroupBarrier();
        }
        if team.lane > 0u {
            before = running_sums[team.thread - team.spacing];
        }
        sum = running_sums[team.thread + (team_lanes() - 1u - team.lane) * team.spacing];
        workgroupBarrier();
    }
    return TeamSums(before, sum);
}
{% endmacro %}
