//! Turns each page of the manual that has Rust blocks into a test. `pages.rs` gives the rules.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const OTHER_LANGUAGES: [&str; 6] = ["json", "python", "sh", "text", "toml", "wgsl"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=../../README.md");
    println!("cargo::rerun-if-changed=../../docs");
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    let mut pages = vec![PathBuf::from("../../README.md")];
    find_pages(Path::new("../../docs"), &mut pages)?;
    pages.sort();

    let mut tests = String::new();
    for page in pages {
        let Some(code) = extract(&fs::read_to_string(&page)?, &out)? else { continue };
        let name = page.with_extension("").to_string_lossy().to_lowercase();
        let name = name.trim_start_matches("../../").replace(|c: char| !c.is_alphanumeric(), "_");
        fs::write(out.join(format!("{name}.rs")), code)?;
        tests += &format!("#[test] fn {name}() {{ run(include!(\"{name}.rs\")); }}\n");
    }
    fs::write(out.join("tests.rs"), tests)
}

fn find_pages(folder: &Path, pages: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if path.is_dir() {
            find_pages(&path, pages)?;
        } else if path.extension().is_some_and(|extension| extension == "md") {
            pages.push(path);
        }
    }
    Ok(())
}

/// A page's code as one closure, if it has any. Each line keeps its number, for error messages.
fn extract(page: &str, out: &Path) -> io::Result<Option<String>> {
    let (mut code, mut blocks) = (String::from("|| { "), 0);
    let mut lines = page.lines().map(str::trim);
    while let Some(line) = lines.next() {
        let (label, end) = match line.strip_prefix("```") {
            Some(label) => (label, "```"),
            None if line == "<!-- test" => ("rust", "-->"),
            None => {
                code.push('\n');
                continue;
            }
        };
        let body: Vec<_> = lines.by_ref().take_while(|line| *line != end).collect();
        let (language, file) = label.split_once(' ').unwrap_or((label, ""));
        if !file.is_empty() {
            fs::write(out.join(file), body.join("\n"))?;
        }
        if OTHER_LANGUAGES.contains(&language) {
            code += &"\n".repeat(body.len() + 2);
            continue;
        }
        // The scope stays open: later blocks see this one's names, and may declare them again.
        blocks += 1;
        code += "{";
        if language != "rust" {
            let known = OTHER_LANGUAGES.join(", ");
            code += &format!("compile_error!(\"label this block rust, or one of {known}\");");
        }
        let is_program = body.iter().any(|line| line.starts_with("fn main("));
        code += &format!("\n{}\n{}\n", body.join("\n"), if is_program { "main()?;" } else { "" });
    }
    Ok((blocks > 0).then(|| code + "Ok(())" + &"}".repeat(blocks + 1)))
}
