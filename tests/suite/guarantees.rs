//! The page of guarantees names only tests that exist.

use std::fs;
use std::path::Path;

#[test]
fn every_test_that_the_page_names_exists() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let page = fs::read_to_string(docs.join("guarantees.md")).unwrap();
    // Each is a link from the test's name to its file.
    let links = page.split("[`").filter_map(|rest| rest.split_once(')')?.0.split_once("`]("));
    let tests: Vec<_> = links.filter(|(_, file)| file.ends_with(".rs")).collect();
    assert!(tests.len() > 50 && tests.len() == page.matches(".rs)").count());
    for (name, file) in tests {
        let source = fs::read_to_string(docs.join(file)).unwrap_or_else(|e| panic!("{file}: {e}"));
        let is_test = |after_attribute: &str| {
            let function = after_attribute.split_once("fn ").map_or("", |(_, rest)| rest);
            function.starts_with(&format!("{name}("))
        };
        assert!(source.split("#[test]").skip(1).any(is_test), "{file} has no test {name}");
    }
}
