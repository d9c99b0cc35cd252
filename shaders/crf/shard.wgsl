// An array that is indexed by data may outgrow a binding. Each launch then sees one shard of it,
// and leaves other indices to other launches.
fn holds(shard: Span, index: u32) -> bool {
    return index - shard.start < len(shard);
}

