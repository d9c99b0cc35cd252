struct Params {
    token: u32,
}

// Runs last in every pass, so that the host can tell a pass that finished from one that was killed.
@compute @workgroup_size(1)
fn main() {
    atomicAdd(&status[0], p.token);
}
