// Sharing out the lines of `[outer, len, inner]`. Each line is cut into runs, and the lanes of a
// team take turns at the positions of one run. `src/ops/teams.rs` chooses the sizes.

{% include "shared/team.wgsl" %}

struct TeamShape {
    @align(16) len: u32,
    run: u32,
    // The base-2 logarithms of a team's lanes, and of the teams that interleave along `inner`.
    lane_bits: u32,
    column_bits: u32,
}

// Its own positions are `first`, `first + lanes` and so on, below `end`. An invocation past the
// last line must still meet the barriers, so it is given an empty run of a real line, and does not lead.
struct Member {
    outer: u32,
    run: u32,
    inner: u32,
    start: u32,
    first: u32,
    end: u32,
    // Whether it is the one that stores its team's result.
    leads: bool,
    team: Team,
}

fn team_lanes() -> u32 {
    return {{ "1u << p.teams.lane_bits" if coalesced else "1u" }};
}

fn member_of(invocation: u32, outers: Span, runs: Span, inners: Span) -> Member {
{% if coalesced %}
    let lane_bits = p.teams.lane_bits;
    let column_bits = p.teams.column_bits;
{% else %}
    let lane_bits = 0u;
    let column_bits = 0u;
{% endif %}
    let columns = 1u << column_bits;
    let lane = (invocation >> column_bits) & (team_lanes() - 1u);
    var index = invocation >> (column_bits + lane_bits);
    let block = take(&index, (len(inners) + columns - 1u) >> column_bits);
    let inner = inners.start + (block << column_bits) + (invocation & (columns - 1u));
    let run = take_from(&index, runs);
    let has_line = (index < len(outers)) & (inner < inners.end);
    let start = run * p.teams.run;
    let end = select(start, min(start + p.teams.run, p.teams.len), has_line);
    let leads = has_line & (lane == 0u);
    let team = Team(invocation % WORKGROUP_SIZE, lane, columns);
    let line = min(vec2(outers.start + index, inner), vec2(outers.end, inners.end) - 1u);
    return Member(line.x, run, line.y, start, start + lane, end, leads, team);
}

// Where `position` of the member's line lies.
fn at(window: Window, member: Member, position: u32) -> u32 {
    return at3(window, member.outer, position, member.inner);
}

// Joins `term(arguments, position)` for each of `member`'s own positions to the variable `total`.
// Four loads are in flight at once, and a sum is rounded a quarter as often.
{% macro fold(total, join, term, arguments="member") %}
    {
        let step = team_lanes();
        var i = member.first;
        for (; i + 3u * step < member.end; i += 4u * step) {
            let low = {{ join }}({{ term }}({{ arguments }}, i), {{ term }}({{ arguments }}, i + step));
            let high = {{ join }}({{ term }}({{ arguments }}, i + 2u * step), {{ term }}({{ arguments }}, i + 3u * step));
            {{ total }} = {{ join }}({{ total }}, {{ join }}(low, high));
        }
        for (; i < member.end; i += step) {
            {{ total }} = {{ join }}({{ total }}, {{ term }}({{ arguments }}, i));
        }
    }
{% endmacro %}
