// Neighbouring invocations split one row of a group of quads, and take its quads in turns.

{% include "crf/stored.wgsl" %}

const HELD = {{ held }}u;

struct RowPart {
    row: u32,
    // The first quad, and the distance to the next. There are at most HELD.
    quad: u32,
    spacing: u32,
}

fn row_part_of(invocation: u32, rows: Span) -> RowPart {
    let spacing = div_ceil(len(p.group), HELD);
    var index = invocation;
    let quad = p.group.start + take(&index, spacing);
    return RowPart(rows.start + index, quad, spacing);
}

