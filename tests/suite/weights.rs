//! Reading safetensors files, whole and damaged.

use inbounds::nn::Weights;
use inbounds::{DType, Error, Result};
use proptest::prelude::*;
use tempfile::NamedTempFile;

use crate::support::{assert_refused, damaged, gpus, seeded};

/// A file laid out by hand, so that the reader is not tested against its own library's writer.
fn file(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

/// One tensor of each type. The byte at the front leaves all the others unaligned.
fn sample() -> Vec<u8> {
    let header = r#"{"__metadata__": {"format": "pt"},
        "flag": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]},
        "module.conv1.weight": {"dtype": "F32", "shape": [2, 1], "data_offsets": [1, 9]},
        "half": {"dtype": "F16", "shape": [4], "data_offsets": [9, 17]},
        "brain": {"dtype": "BF16", "shape": [2], "data_offsets": [17, 21]},
        "labels": {"dtype": "I32", "shape": [], "data_offsets": [21, 25]},
        "nothing": {"dtype": "F16", "shape": [0, 3], "data_offsets": [25, 25]},
        "bn1.num_batches_tracked": {"dtype": "I64", "shape": [], "data_offsets": [25, 33]}}"#;
    let data: [&[u8]; 6] = [
        &[1],
        &[1.5f32, -0.1].map(f32::to_le_bytes).concat(),
        &[0x3c00u16, 0xc100, 0x0001, 0x7c00].map(u16::to_le_bytes).concat(),
        &[0x3f80u16, 0xc049].map(u16::to_le_bytes).concat(),
        &(-7i32).to_le_bytes(),
        &9i64.to_le_bytes(),
    ];
    file(header, &data.concat())
}

fn saved(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

/// Opens a file of `bytes`, which must fare the same in memory.
fn open(bytes: &[u8]) -> Result<Weights> {
    let contents = |weights: &Result<Weights>| match weights {
        Ok(weights) => {
            let read = |name| (name, weights.shape(name), weights.to_vec::<f32>(name).ok());
            format!("{:?}", Vec::from_iter(weights.names().map(read)))
        }
        Err(Error::File { message, .. }) => message.clone(),
        Err(other) => panic!("{other:?}"),
    };
    let weights = Weights::open(saved(bytes));
    assert_eq!(contents(&weights), contents(&Weights::from_bytes(bytes)));
    weights
}

#[test]
fn each_type_loads_exactly() {
    let weights = open(&sample()).unwrap();
    assert_eq!(weights.names().take(2).collect::<Vec<_>>(), ["bn1.num_batches_tracked", "brain"]);
    assert_eq!(weights.metadata()["format"], "pt");
    assert_eq!((weights.shape("half"), weights.shape("absent")), (Some(&[4][..]), None));
    assert_eq!((weights.dtype("brain"), weights.dtype("flag")), (Some(DType::F32), None));
    let floats: [(&str, &[usize], &[f32]); 4] = [
        ("module.conv1.weight", &[2, 1], &[1.5, -0.1]),
        ("half", &[4], &[1.0, -2.5, 1.0 / 16_777_216.0, f32::INFINITY]),
        ("brain", &[2], &[1.0, -3.140625]),
        ("nothing", &[0, 3], &[]),
    ];
    for gpu in gpus() {
        for (name, shape, values) in floats {
            let tensor = weights.tensor(gpu, name).unwrap();
            assert_eq!((tensor.shape(), &tensor.to_vec::<f32>().unwrap()[..]), (shape, values));
            assert_eq!(weights.to_vec::<f32>(name).unwrap(), values);
        }
        assert_eq!(weights.tensor(gpu, "labels").unwrap().to_scalar::<i32>(), Ok(-7));
    }
}

#[test]
fn a_wrong_name_or_type_is_explained() {
    let weights = open(&sample()).unwrap();
    let read = |name| weights.to_vec::<f32>(name);
    assert_refused!(read("conv1.weight"), File, ["are \"module.conv1.weight\""]);
    assert_refused!(read("lables"), File, ["\"lables\"", "are \"labels\""]);
    assert_refused!(read("bn1.num_batches_tracked"), File, ["I64", "F32, F16, BF16 or I32"]);
    assert_refused!(read("labels"), DType, ["i32", "f32"]);
}

#[test]
fn a_file_that_is_something_else_is_named_for_what_it_is() {
    let whole = sample();
    let terabyte =
        r#"{"w":{"dtype":"F32","shape":[250000000000],"data_offsets":[0,1000000000000]}}"#;
    let overflow = r#"{"w":{"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]}}"#;
    let files: [(&[u8], &str); 14] = [
        (b"", "is empty"),
        (&whole[..5], "is truncated"),
        (&whole[..100], "is truncated"),
        (&whole[..whole.len() - 1], "is truncated"),
        (&[&whole[..], b"\n"].concat(), "is too long"),
        (&file(terabyte, &[0; 4]), "lists 1000000000000 bytes"),
        (&file(overflow, &[]), "damaged header"),
        (&file("{\"w\": 1}", &[]), "damaged header"),
        (&[0; 4096], "not a safetensors file"),
        (b"\xff\xff\xff\xff\xff\xff\xff\xff{}", "not a safetensors file"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:80c4\nsize 46807446\n", "LFS"),
        (b"\xef\xbb\xbf\r\n<!DOCTYPE html><html></html>", "HTML page"),
        (b"PK\x03\x04\x00\x00\x08\x08\x00\x00archive/data.pkl", "zip archive"),
        (b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.", "pickle"),
    ];
    for (bytes, cause) in files {
        assert_refused!(open(bytes), File, [cause]);
    }
    let folder = tempfile::tempdir().unwrap();
    assert_refused!(Weights::open(&folder), File, ["is a directory"]);
    assert_refused!(Weights::open(folder.path().join("gone")), File, ["gone", "cannot be read"]);
}

#[test]
fn a_header_whose_length_looks_like_a_pickle_or_a_page_still_opens() {
    for length in [2, 0x0280, usize::from(u16::from_le_bytes(*b"<!"))] {
        let padded = format!("{{}}{}", " ".repeat(length - 2));
        assert_eq!(open(&file(&padded, &[])).unwrap().names().len(), 0);
    }
}

#[test]
fn a_file_cut_short_after_opening_gives_an_error() {
    let file = saved(&sample());
    let weights = Weights::open(&file).unwrap();
    file.as_file().set_len(100).unwrap();
    assert_refused!(weights.to_vec::<f32>("half"), File, ["\"half\" cannot be read"]);
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_damaged_file_is_refused_or_reads_as_its_header_says(bytes in damaged(sample(), 1000)) {
        match open(&bytes) {
            Err(error) => prop_assert!(matches!(error, Error::File { .. }), "{error:?}"),
            Ok(weights) => {
                prop_assert_eq!(bytes.len(), sample().len());
                for name in weights.names().filter(|name| weights.dtype(name) == Some(DType::F32)) {
                    let len: usize = weights.shape(name).unwrap().iter().product();
                    prop_assert_eq!(weights.to_vec::<f32>(name)?.len(), len);
                }
            }
        }
    }
}
