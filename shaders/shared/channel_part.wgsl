// Sharing out sums over the channels of `[images, channels, pixels]`. A part of a channel is every
// `part_count`-th pixel of the images.

// The (channel, part) of an invocation. One of them is out of range if it is a spare one.
fn channel_part(invocation: u32) -> vec2<u32> {
    var index = invocation;
    // In planes this small, a pixel's neighbours in memory belong to the next channels.
    if len(p.pixels) < 4u {
        let channel = take_from(&index, p.channels);
        return vec2(channel, p.parts.start + index);
    }
    let part = take_from(&index, p.parts);
    return vec2(p.channels.start + index, part);
}
