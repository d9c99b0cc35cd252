// Cuts a line into interleaved strips of up to PER_INVOCATION positions, one for each invocation.

const PER_INVOCATION = {{ per_invocation }}u;

// The number of strips, which is also the step within one. `Strips` on the host must agree with it.
fn spacing_of(line: Span) -> u32 {
    return max(div_ceil(len(line), PER_INVOCATION), min(len(line), p.least_strips));
}
