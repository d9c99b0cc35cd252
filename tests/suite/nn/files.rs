//! Saving a model's weights, and loading all or some of them.

use std::fs;

use inbounds::nn::{Init, Parameters, Pass, Weights};
use inbounds::{Result, Tensor};

use super::{Method, Run, value};
use crate::support::{assert_refused, bits, gpu, on_threads};

/// Weights of these names and lengths, all with the value `fill`.
fn filled(parameters: Parameters, sizes: &[(&str, usize)], fill: f64) -> Parameters {
    for &(name, len) in sizes {
        parameters.weight(name, [len], Init::Constant(fill)).unwrap();
    }
    parameters
}

fn first(parameters: &Parameters, name: &str) -> f32 {
    value(parameters, name).to_vec().unwrap()[0]
}

#[test]
fn a_saved_model_infers_the_same_from_its_bytes() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    let [mut trained, fresh] = [1, 2].map(|seed| Run::new(gpu(), seed, Method::Sgd));
    trained.train(0..2);
    trained.parameters.save(&path)?;
    let bytes = fs::read(&path).unwrap();
    let images = Tensor::full(gpu(), [1, 2, 2, 2], 0.5f32)?;
    let infer = |run: &Run| bits(&run.forward(&images, Pass::inference()).unwrap());

    assert_refused!(Weights::from_bytes(&bytes[1..]), File, ["from_bytes: <bytes>"]);
    assert_ne!(infer(&fresh), infer(&trained));
    fresh.parameters.load(&Weights::from_bytes(&bytes)?)?;
    assert_eq!(infer(&fresh), infer(&trained));

    trained.parameters.scope("fc").save(&path)?;
    assert_eq!(Vec::from_iter(Weights::open(&path)?.names()), ["bias", "weight"]);
    assert_refused!(trained.parameters.scope("f").save(&path), InvalidArgument, ["no weight"]);
    Ok(())
}

#[test]
fn a_partial_load_takes_what_fits_and_reports_the_rest() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pretrained.safetensors");
    let saved = filled(Parameters::new(gpu(), 0), &[("trunk", 2), ("head", 9), ("aux", 1)], 5.0);
    saved.buffer("count", &Tensor::full(gpu(), [1], 5)?)?;
    saved.save(&path)?;

    let sizes = [("trunk", 2), ("head", 3), ("neck", 1), ("count", 1)];
    let model = filled(Parameters::new(gpu(), 0).scope("model"), &sizes, 0.0);
    let report = model.load_matching(&Weights::open(&path)?)?;
    assert_eq!(
        [&report.loaded, &report.missing, &report.unexpected],
        [&["trunk"], &["neck"], &["aux"]]
    );
    assert_eq!(
        report.to_string(),
        "1 loaded; 1 missing: \"neck\"; 1 unexpected: \"aux\"; 2 mismatched: \"count\" (another \
         element type in the file), \"head\" ([9] in the file, [3] in the model)"
    );
    assert_eq!(sizes.map(|(name, _)| first(&model, name)), [5.0, 0.0, 0.0, 0.0]);
    Ok(())
}

#[test]
fn a_partial_load_that_fails_changes_nothing() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, sizes) = (folder.path().join("saved"), [("a", 2), ("b", 1 << 16)]);
    filled(Parameters::new(gpu(), 0), &sizes, 5.0).save(&path)?;
    let (weights, model) = (Weights::open(&path)?, filled(Parameters::new(gpu(), 0), &sizes, 0.0));
    fs::File::options().write(true).open(&path).unwrap().set_len(1 << 10).unwrap();
    assert_refused!(model.load_matching(&weights), File, ["\"b\" cannot be read"]);
    assert_eq!(first(&model, "a"), 0.0);
    Ok(())
}

#[test]
fn saves_to_one_path_at_once_all_succeed_and_leave_one_whole_file() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("shared");
    on_threads(4, |thread| {
        let model = filled(Parameters::new(gpu(), 0), &[("a", 3), ("b", 3)], thread as f64);
        (0..8).for_each(|_| model.save(&path).unwrap());
    });
    let weights = Weights::open(&path)?;
    assert_eq!(weights.to_vec::<f32>("a")?, weights.to_vec::<f32>("b")?);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    Ok(())
}

#[cfg(unix)]
#[test]
fn saving_through_a_link_to_nothing_makes_its_target() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("latest");
    std::os::unix::fs::symlink("first", &link).unwrap();
    filled(Parameters::new(gpu(), 0), &[("a", 1)], 5.0).save(&link)?;
    assert_eq!(Weights::open(folder.path().join("first"))?.to_vec::<f32>("a")?, [5.0]);
    assert!(link.is_symlink());
    Ok(())
}
