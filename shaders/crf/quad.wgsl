// A field has a row for each pixel, with its labels in quads. The last quad is padded with zeros.

fn labels_in(quad: u32) -> vec4<u32> {
    return 4u * quad + vec4(0u, 1u, 2u, 3u);
}

fn is_label(quad: u32) -> vec4<bool> {
    return labels_in(quad) < vec4(p.labels);
}

