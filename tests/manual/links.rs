//! The manual links only to files and headings that exist.

use std::fs::read_to_string;
use std::path::Path;

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let text = read_to_string(page).unwrap().to_lowercase();
    let titles = text.lines().filter_map(|line| line.strip_prefix('#')?.split_once(' '));
    let is_dropped = |c: char| !c.is_alphanumeric() && !" -_".contains(c);
    titles.map(|(_, title)| title.replace(is_dropped, "").replace(' ', "-")).collect()
}

#[test]
fn every_link_leads_somewhere() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let docs = root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut links = 0;
    for page in docs.filter(|path| path.is_file()).chain([root.join("README.md")]) {
        let text = read_to_string(&page).unwrap();
        let starts = text.split("](").skip(1).chain(text.split("src=\"").skip(1));
        let targets = starts.filter_map(|rest| rest.split([')', '"']).next());
        for link in targets.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || anchor.is_empty() || anchors(&target).iter().any(|a| a == anchor);
            assert!(target.exists() && has_anchor(), "{} links to {link}", page.display());
            links += 1;
        }
    }
    assert!(links > 50, "only {links} links were found");
}
