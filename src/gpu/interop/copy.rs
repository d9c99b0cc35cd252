//! Copies between storages and the application's buffers and textures.

use crate::gpu::guard::{self, Failure};
use crate::gpu::status::Status;
use crate::gpu::storage::Piece;
use crate::gpu::{Call, Storage, recording};
use crate::{Error, Result};

/// Submits what `record` records, after the work recorded so far. It gets a submission of its own:
/// the application can invalidate its resource at any time, and a batch that fails counts as a loss.
fn submit(
    call: Call<'_>,
    what: &str,
    bytes: u64,
    record: impl FnOnce(&mut wgpu::CommandEncoder),
) -> Result<Status> {
    let (device, queue) = (&call.gpu.0.device, &call.gpu.0.queue);
    // No replay would read or write the application's resource.
    recording::invalidate();
    queue.flush()?;
    let submitted = guard::scoped(device, || {
        let mut encoder = device.create_command_encoder(&Default::default());
        record(&mut encoder);
        encoder.finish()
    })
    // Submitting an invalid command buffer would hide the reason why it is invalid.
    .and_then(|commands| guard::scoped(device, || queue.submitter.queue.submit([commands])));
    match submitted {
        Ok(Some(_)) => queue.mark(),
        Ok(None) => Err(call.refused("the queue refused a copy")),
        Err(Failure::OutOfMemory) => Err(Error::OutOfMemory { op: call.op, requested: bytes }),
        Err(failure) => {
            let reason = failure.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
            queue.probe()?;
            Err(call.bad_argument(format!(
                "the {what} cannot be used; it must be of this device, and neither destroyed nor \
                 mapped ({reason})"
            )))
        }
    }
}

/// Each buffer of `storage`, with the byte at which it starts.
fn pieces(storage: &Storage) -> impl Iterator<Item = (u64, Piece<'_>)> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let piece = (start < 4 * storage.words() as u64).then(|| storage.piece(start, u64::MAX))?;
        start += piece.bytes;
        Some((start - piece.bytes, piece))
    })
}

/// New storage, whose every piece `fill` copies into.
fn import(
    call: Call<'_>,
    what: &str,
    words: usize,
    fill: impl Fn(&mut wgpu::CommandEncoder, u64, Piece<'_>),
) -> Result<Storage> {
    // Reserved before the flush, which sends off the last uses of a recycled buffer.
    let storage = call.reserve(words)?;
    storage.absorb(&submit(call, what, 4 * words as u64, |encoder| {
        pieces(&storage).for_each(|(start, piece)| fill(encoder, start, piece));
    })?);
    if let Some(provenance) = storage.provenance() {
        provenance.allow_lookalike();
    }
    Ok(storage)
}

pub(crate) fn from_buffer(
    call: Call<'_>,
    buffer: &wgpu::Buffer,
    offset: u64,
    words: usize,
) -> Result<Storage> {
    import(call, "buffer", words, |encoder, start, to| {
        encoder.copy_buffer_to_buffer(buffer, offset + start, to.buffer, to.offset, to.bytes);
    })
}

pub(crate) fn to_buffer(
    call: Call<'_>,
    storage: &Storage,
    buffer: &wgpu::Buffer,
    offset: u64,
) -> Result<()> {
    storage.is_ready()?;
    let copied = submit(call, "buffer", 4 * storage.words() as u64, |encoder| {
        for (start, from) in pieces(storage) {
            let to = offset + start;
            encoder.copy_buffer_to_buffer(from.buffer, from.offset, buffer, to, from.bytes);
        }
    });
    copied.map(drop)
}

/// The texture's rows of four-byte pixels, `row_bytes` apart.
pub(crate) fn from_texture(
    call: Call<'_>,
    texture: &wgpu::Texture,
    row_bytes: u64,
) -> Result<Storage> {
    let words = (row_bytes / 4 * u64::from(texture.height())) as usize;
    import(call, "texture", words, |encoder, start, to| {
        // A buffer holds whole rows, and may begin and end with a part of one.
        let mut done = 0;
        while done < to.bytes {
            let (y, within) = ((start + done) / row_bytes, (start + done) % row_bytes);
            let (x, left) = ((within / 4) as u32, to.bytes - done);
            let bytes = left.min(row_bytes - within);
            let rows = if bytes == row_bytes { left / row_bytes } else { 1 };
            let origin = wgpu::Origin3d { x, y: y as u32, z: 0 };
            let layout = wgpu::TexelCopyBufferLayout {
                offset: to.offset + done,
                bytes_per_row: Some(bytes as u32),
                rows_per_image: None,
            };
            let width = (texture.width() - x).min(bytes as u32 / 4);
            encoder.copy_texture_to_buffer(
                wgpu::TexelCopyTextureInfo { origin, ..texture.as_image_copy() },
                wgpu::TexelCopyBufferInfo { buffer: to.buffer, layout },
                wgpu::Extent3d { width, height: rows as u32, depth_or_array_layers: 1 },
            );
            done += rows * bytes;
        }
    })
}
