use std::path::Path;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use prost::Message;

use super::{GPU, model, save, weights};
use crate::Tensor;
use crate::models::Mtcnn;
use crate::models::mtcnn::networks::{Design, Network, O_NET, P_NET, R_NET, Step};

fn refusal(folder: &Path) -> String {
    format!("{:#}", Mtcnn::open(&GPU, folder).expect_err("the weights are bad"))
}

/// Loads `bytes` as P-Net. An error must name the file.
fn load(bytes: &[u8]) -> Option<Network> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(P_NET.file), bytes).unwrap();
    let network = Network::open(&GPU, folder.path(), &P_NET);
    network.inspect_err(|error| assert!(error.to_string().contains(P_NET.file))).ok()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_truncated_file_is_refused(end: Index) {
        let bytes = model(&P_NET, 0.1).encode_to_vec();
        prop_assert!(load(&bytes[..end.index(bytes.len())]).is_none());
    }

    #[test]
    fn a_mutated_file_is_refused_or_runs(edits: [(Index, u8); 3]) {
        // With no spread the values are zeros, so the other bytes are the file's structure.
        let mut bytes = model(&P_NET, 0.0).encode_to_vec();
        let structure: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at] != 0).collect();
        for (at, byte) in &edits[..1 + usize::from(edits[0].1 % 3)] {
            bytes[*at.get(&structure)] = *byte;
        }
        if let Some(network) = load(&bytes) {
            let heads = network.forward(Tensor::zeros(&GPU, [1, 3, 12, 12]).unwrap()).unwrap();
            prop_assert_eq!(heads[1].to_vec::<f32>().unwrap().len(), 4);
        }
    }
}

#[test]
fn each_fault_names_its_file_and_layer() {
    let folder = weights(0.1);
    let (folder, good) = (folder.path(), model(&R_NET, 0.1));
    let [mut missing, mut short, mut nan] = [(); 3].map(|()| good.clone());
    missing.layers.retain(|layer| layer.name != "conv5-2");
    short.layers[2].blobs[1].values.pop();
    nan.layers[0].blobs[0].values[7] = f32::NAN;
    let swapped = model(&O_NET, 0.1);
    let faults =
        [(missing, "conv5-2"), (short, "conv2"), (nan, "conv1"), (swapped, "[32, 3, 3, 3]")];
    for (model, word) in faults {
        save(folder, &R_NET, &model);
        let error = refusal(folder);
        assert!(error.contains(R_NET.file) && error.contains(word), "{error}");
    }
    std::fs::remove_file(folder.join(P_NET.file)).unwrap();
    assert!(refusal(folder).contains(P_NET.file));
}

#[test]
fn the_stored_weights_see_a_transposed_and_normalised_image() {
    let design =
        Design { file: "model", steps: &[Step::Conv(1, 2), Step::Dense(1, 2)], heads: &[2, 4] };
    let mut model = model(&design, 0.0);
    // Each layer picks row 0 and column 1 of what it sees; the first, from the green plane.
    model.layers[0].blobs[0].values[5] = 1.0;
    model.layers[2].blobs[0].values[1] = 1.0;
    model.layers[5].blobs[0].values[0] = 1.0;
    let folder = tempfile::tempdir().unwrap();
    save(folder.path(), &design, &model);

    let mut pixels = [0.0f32; 27];
    let (green, row, column) = (1, 2, 0);
    pixels[9 * green + 3 * row + column] = 191.5;
    let image = Tensor::from_slice(&GPU, [1, 3, 3, 3], &pixels).unwrap();
    let heads = Network::open(&GPU, folder.path(), &design).unwrap().forward(image).unwrap();
    assert!((heads[1].to_vec::<f32>().unwrap()[0] - 0.5).abs() < 1e-5);
}
