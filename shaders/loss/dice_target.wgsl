// Reading the targets of a Dice loss: a mask for each class, or one label for each cell. The kernel
// binds `targets`, and its `Params` has `are_labels`, `has_ignored` and the bits of `ignored`.

fn target_bits(image: u32, channel: u32, cell: u32) -> u32 {
    return targets[at3(p.targets, image, select(channel, 0u, p.are_labels != 0u), cell)];
}

fn is_counted(bits: u32) -> bool {
    let is_zero = (p.are_labels == 0u) & (bits == 0x80000000u);
    return (p.has_ignored == 0u) | (select(bits, 0u, is_zero) != p.ignored);
}

fn target_of(bits: u32, channel: u32) -> f32 {
    return select(bitcast<f32>(bits), f32(bits == channel), p.are_labels != 0u);
}
