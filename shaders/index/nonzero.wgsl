struct Params {
    runs: Span,
    places: Span,
    input: Window,
    starts: Window,
    output: Window,
    len: u32,
    run: u32,
    // The bits that are clear in a zero.
    mask: u32,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
@group(0) @binding(1) var<storage, read> starts: array<u32>;
@group(0) @binding(2) var<storage, read_write> output: array<u32>;

// One invocation counts the elements of one run that are not zero. Or, from the scan of those
// counts, it lists their positions.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let run = p.runs.start + id.x;
    if run >= p.runs.end {
        return;
    }
    var seen = {{ "starts[at1(p.starts, run)]" if collect else "0u" }};
    for (var i = run * p.run; i < min(run * p.run + p.run, p.len); i++) {
        let is_found = (input[at1(p.input, i)] & p.mask) != 0u;
{% if collect %}
        if is_found & (seen - p.places.start < len(p.places)) {
            output[at1(p.output, seen)] = i;
        }
{% endif %}
        seen += u32(is_found);
    }
{% if not collect %}
    output[at1(p.output, run)] = seen;
{% endif %}
}
