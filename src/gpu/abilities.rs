//! The optional features that kernels use, where a device has them.

use wgpu::Features;

/// Cooperative matrices with `f16` operands and `f32` sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Matrices {
    pub side: usize,
    /// The kernel needs four subgroups, and any more repeat their work.
    pub workgroup_size: usize,
}

/// What kernels may use on one device.
#[derive(Clone, Debug)]
pub(super) struct Abilities {
    /// The subgroup size that broadcasts can count on: 8 (with 64-bit loads), 4 or 1.
    pub subgroup_size: usize,
    pub half: bool,
    pub matrices: Vec<Matrices>,
}

/// The features to ask `adapter` for, and the token that cooperative matrices need. Those of `f16`
/// are always among them, since any later call may be allowed it.
#[allow(unsafe_code)]
pub(super) fn wanted(adapter: &wgpu::Adapter) -> (Features, wgpu::ExperimentalFeatures) {
    let plain = Features::SUBGROUP | Features::SHADER_INT64 | Features::TIMESTAMP_QUERY;
    let half = Features::SHADER_F16 | Features::EXPERIMENTAL_COOPERATIVE_MATRIX;
    // SAFETY: the known hazard of this feature is that its loads and stores check only their first
    // address. Our kernels point them only into workgroup arrays, at offsets that constants bound,
    // and users' kernels are validated without the feature.
    let experimental = unsafe { wgpu::ExperimentalFeatures::enabled() };
    (adapter.features() & (plain | half), experimental)
}

impl Abilities {
    /// Only the adapter knows its matrix shapes, so without one they go unused.
    pub(super) fn of(device: &wgpu::Device, adapter: Option<&wgpu::Adapter>) -> Self {
        let has = |features: Features| device.features().contains(features);
        let info = device.adapter_info();
        let subgroup_size = match info.subgroup_min_size {
            8.. if has(Features::SUBGROUP | Features::SHADER_INT64) => 8,
            4.. if has(Features::SUBGROUP) => 4,
            _ => 1,
        };
        let half = has(Features::SHADER_F16);
        let usable = half && has(Features::SUBGROUP | Features::EXPERIMENTAL_COOPERATIVE_MATRIX);
        let shapes = adapter.filter(|_| usable).map(wgpu::Adapter::cooperative_matrix_properties);
        let offered = |&side: &u32| {
            shapes.iter().flatten().any(|shape| {
                [shape.m_size, shape.n_size, shape.k_size] == [side; 3]
                    && shape.ab_type == wgpu::CooperativeScalarType::F16
                    && shape.cr_type == wgpu::CooperativeScalarType::F32
            })
        };
        let sizes = matrix_workgroup_sizes(info.subgroup_min_size, info.subgroup_max_size);
        let matrices = ([16, 8].into_iter().find(offered).into_iter())
            .flat_map(|side| {
                sizes
                    .iter()
                    .map(move |&workgroup_size| Matrices { side: side as usize, workgroup_size })
            })
            .collect();
        Self { subgroup_size, half, matrices }
    }
}

/// The workgroup sizes that may make four subgroups, smallest first. Only a run shows which does:
/// AMD's drivers choose 32 or 64 lanes for each kernel, and wgpu reports Apple's 32 as 4 to 64.
fn matrix_workgroup_sizes(least_subgroup: u32, largest_subgroup: u32) -> &'static [usize] {
    match (least_subgroup, largest_subgroup) {
        (_, ..=32) => &[128],
        (..=32, _) => &[128, 256],
        (..=64, _) => &[256],
        _ => &[],
    }
}

#[cfg(test)]
mod tests {
    use super::matrix_workgroup_sizes;

    #[test]
    fn the_first_workgroup_that_has_four_subgroups_has_no_more() {
        // What wgpu reports, and the size that the driver takes: NVIDIA, Apple, and three of AMD.
        for (least, largest, taken) in
            [(32, 32, 32), (4, 64, 32), (32, 64, 32), (32, 64, 64), (64, 64, 64)]
        {
            let mut subgroups =
                matrix_workgroup_sizes(least, largest).iter().map(|size| size / taken);
            assert_eq!(subgroups.find(|&count| count >= 4), Some(4), "{least} to {largest}");
        }
    }
}
