{% include "index/lines.wgsl" %}

struct Params {
    outer: Span,
    places: Span,
    inner: Span,
    sources: Span,
    input: Window,
    rows: Window,
    output: Window,
    along_outer: u32,
    first: u32,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
@group(0) @binding(1) var<storage, read> rows: array<u32>;
@group(0) @binding(2) var<storage, read_write> output: array<u32>;

// One invocation fills one place on a few lines, if its row is among this launch's sources.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let lines = lines_of(id.x);
    if !has_line(lines.first) {
        return;
    }
    let row = rows[at1(p.rows, lines.place)];
    let is_here = row - p.sources.start < len(p.sources);
    if !is_here & (p.first == 0u) {
        return;
    }
    // The first launch must write everywhere, so it writes a stand-in for a later one's row.
    let source = select(p.sources.start, row, is_here);
    var line = lines.first;
    for (var round = 0u; (round < EACH) & has_line(line); round++) {
        let value = input[at3(p.input, line.x, source, line.y)];
        output[at3(p.output, line.x, lines.place, line.y)] = value;
        line += lines.step;
    }
}
