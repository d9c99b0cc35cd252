use std::collections::BTreeMap;
use std::fs;
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;

use inbounds::nn::{Checkpoint, Init, Parameters, Weights, save_tensors};
use inbounds::{Error, Result, Tensor};

use super::{Method, Run, value};
use crate::catalogue::faulty;
use crate::support::{Array, assert_refused, bits, gpu, is_child};

pub const VERSION_1: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/nn/version-1.safetensors");

fn notes() -> BTreeMap<String, String> {
    [("classes", "[\"chat\", \"猫\"]\n\0\\"), ("", "")].map(|(k, v)| (k.into(), v.into())).into()
}

fn files_in(folder: &Path) -> usize {
    fs::read_dir(folder).unwrap().count()
}

#[test]
fn a_resumed_run_continues_bit_for_bit() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("checkpoint.safetensors");
    for method in [Method::Sgd, Method::AdamW] {
        let [mut first, mut second] = [1, 2].map(|seed| Run::new(gpu(), seed, method));
        // So that the weights have had different numbers of updates.
        first.parameters.freeze("fc")?;
        first.train(0..1);
        first.parameters.unfreeze("fc")?;
        first.optimizer.set_learning_rate(0.1 / 3.0)?;
        first.train(1..3);
        Checkpoint::save(&path, &first.optimizer, 3, &notes())?;
        first.train(3..5);

        let checkpoint = Checkpoint::open(&path)?;
        assert_eq!(checkpoint.metadata(), &notes());
        checkpoint.resume(&mut second.optimizer)?;
        second.train(checkpoint.step()..5);
        assert!(first.state() == second.state(), "{method:?}");
    }
    assert_eq!(files_in(folder.path()), 1);
    Ok(())
}

#[test]
fn a_checkpoint_of_version_1_resumes_and_is_what_is_written_today() -> Result<()> {
    let (mut run, mut fresh) =
        (Run::new(gpu(), 0, Method::AdamW), Run::new(gpu(), 1, Method::AdamW));
    fresh.train(0..2);
    let checkpoint = Checkpoint::open(VERSION_1)?;
    checkpoint.resume(&mut run.optimizer)?;
    for (name, parameter) in fresh.parameters.all() {
        Array::read(&parameter.value()).assert_matches(&value(&run.parameters, &name), &name);
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("again");
    Checkpoint::save(&path, &run.optimizer, checkpoint.step(), checkpoint.metadata())?;
    assert!(fs::read(path).unwrap() == fs::read(VERSION_1).unwrap());
    Ok(())
}

#[test]
fn every_changed_byte_and_a_newer_version_are_refused() {
    let (folder, whole) = (tempfile::tempdir().unwrap(), fs::read(VERSION_1).unwrap());
    let path = folder.path().join("changed");
    let open = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        Checkpoint::open(&path)
    };
    open(&whole).unwrap();
    let mut file = fs::File::options().write(true).open(&path).unwrap();
    let mut put = |at: usize, byte: u8| {
        file.seek(SeekFrom::Start(at as u64)).and_then(|_| file.write_all(&[byte])).unwrap();
    };
    for (at, &byte) in whole.iter().enumerate() {
        put(at, byte ^ 1);
        assert!(matches!(Checkpoint::open(&path), Err(Error::File { .. })), "byte {at}");
        put(at, byte);
    }
    assert_refused!(open(&whole[..whole.len() - 1]), File, ["truncated"]);
    let key = b"\"inbounds.version\":\"";
    let mut newer = whole.clone();
    newer[whole.windows(key.len()).position(|bytes| bytes == key).unwrap() + key.len()] = b'2';
    assert_refused!(open(&newer), File, ["version 2", "newer release"]);
}

#[test]
fn a_model_or_an_optimiser_that_does_not_match_is_left_unchanged() -> Result<()> {
    let checkpoint = Checkpoint::open(VERSION_1)?;
    let mut other = Run::new(gpu(), 0, Method::Sgd);
    let mut larger = Run::new(gpu(), 0, Method::AdamW);
    larger.parameters.weight("zeta", [1], Init::He)?;
    for (run, says) in
        [(&mut other, "\"adamw\", not by \"sgd"), (&mut larger, "no tensor \"zeta\"")]
    {
        let before = run.state();
        assert_refused!(checkpoint.resume(&mut run.optimizer), File, ["version-1", says]);
        assert!(run.state() == before);
    }
    assert_refused!(
        checkpoint.load(&Parameters::new(gpu(), 0)),
        File,
        ["\"bn.bias\", which the model"]
    );
    checkpoint.load(&other.parameters)?;
    let saved = Weights::open(VERSION_1)?.tensor(gpu(), "fc.weight")?;
    assert_eq!(bits(&value(&other.parameters, "fc.weight")), bits(&saved));
    Ok(())
}

#[test]
fn plain_tensors_are_saved_whole_or_not_at_all() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x".repeat(255));
    let (labels, empty) =
        (Tensor::from_slice(gpu(), [2], &[7, -1])?, Tensor::zeros(gpu(), [0, 3])?);
    save_tensors(&path, [("a \"b\"", &labels), ("empty", &empty)], &notes())?;

    let save = |path: &Path, names: [&str; 2], second: &Tensor| {
        save_tensors(path, names.into_iter().zip([&labels, second]), &BTreeMap::new())
    };
    assert_refused!(save(&path, ["a", "b"], &faulty(gpu(), &[2])?), InvalidData, ["roi"]);
    assert_refused!(save(&path, ["a", "a"], &empty), InvalidArgument, ["\"a\" is given twice"]);
    assert_refused!(save(&path, ["a", "__metadata__"], &empty), InvalidArgument, ["reserved"]);
    assert_refused!(save(folder.path(), ["a", "b"], &empty), File, ["not a regular file"]);
    assert_refused!(save(&folder.path().join("no/x"), ["a", "b"], &empty), File, ["folder"]);
    let reserved = [("inbounds.step".into(), "1".into())].into();
    assert_refused!(
        save_tensors(&path, [("a", &empty)], &reserved),
        InvalidArgument,
        ["inbounds.step"]
    );

    let weights = Weights::open(&path)?;
    assert_eq!((weights.to_vec::<i32>("a \"b\"")?, weights.metadata()), (vec![7, -1], &notes()));
    assert_eq!((weights.shape("empty"), files_in(folder.path())), (Some(&[0, 3][..]), 1));
    assert_refused!(Checkpoint::open(&path), File, ["not a checkpoint"]);
    Ok(())
}

#[cfg(unix)]
#[test]
fn saving_keeps_a_link_and_the_permissions() -> Result<()> {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
    fs::write(&file, "old").unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&file, &link).unwrap();
    save_tensors(&link, [("a", Tensor::zeros(gpu(), [1])?)], &notes())?;
    assert!(link.is_symlink() && Weights::open(&file)?.shape("a").is_some());
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    Ok(())
}

#[test]
fn a_run_killed_while_saving_resumes_and_leaves_no_litter() -> Result<()> {
    const NAME: &str = "nn::checkpoint::a_run_killed_while_saving_resumes_and_leaves_no_litter";
    const PATH: &str = "INBOUNDS_TEST_CHECKPOINT";
    let mut run = Run::new(gpu(), 0, Method::AdamW);
    if is_child() {
        let path = std::env::var_os(PATH).unwrap();
        Checkpoint::open(&path)?.resume(&mut run.optimizer)?;
        return (0..10_000)
            .try_for_each(|step| Checkpoint::save(&path, &run.optimizer, step, &notes()));
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("checkpoint.safetensors");
    run.train(0..1);
    Checkpoint::save(&path, &run.optimizer, 0, &notes())?;
    while files_in(folder.path()) == 1 {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", NAME]).env("INBOUNDS_TEST_CHILD", "1").env(PATH, &path);
        let mut child = command.stdout(std::process::Stdio::null()).spawn().unwrap();
        while files_in(folder.path()) == 1 {
            assert!(child.try_wait().unwrap().is_none(), "the child ended with no draft seen");
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        child.kill().and_then(|()| child.wait()).unwrap();
    }
    let mut resumed = Run::new(gpu(), 1, Method::AdamW);
    Checkpoint::open(&path)?.resume(&mut resumed.optimizer)?;
    assert!(resumed.state() == run.state());
    Checkpoint::save(&path, &resumed.optimizer, 1, &notes())?;
    assert_eq!(files_in(folder.path()), 1);
    Ok(())
}
