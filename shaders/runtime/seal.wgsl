struct Params {
    token: u32,
}

// Ends every pass, so that the host can tell a pass that finished from one that was killed. Only
// Metal hides that, and it runs a pass's launches in order even with no barrier between them.
@compute @workgroup_size(1)
fn main() {
    atomicAdd(&status[0], p.token);
}
