// Cuts a line into runs of up to RUN elements. The BLOCK_RUNS runs of a block
// interleave, so that neighbouring invocations read neighbouring words.

const RUN = {{ run }}u;
const BLOCK_RUNS = {{ block_runs }}u;

struct Run {
    start: u32,
    step: u32,
    end: u32,
}

// Only a line of no elements has an empty run.
fn run_of(index: u32, line_len: u32) -> Run {
    let block_start = index / BLOCK_RUNS * BLOCK_RUNS * RUN;
    let end = min(block_start + BLOCK_RUNS * RUN, line_len);
    return Run(block_start + index % BLOCK_RUNS, div_ceil(end - block_start, RUN), end);
}
