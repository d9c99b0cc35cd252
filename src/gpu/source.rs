//! Rendering shader templates to plain WGSL, and tracing a place in it back to its file and line.
//!
//! A shader is a minijinja template. `Kernel::new("conv/tiled")` names `shaders/conv/tiled.wgsl`,
//! and `.with(name, value)` sets a constant. `build.rs` embeds the files. The name and the
//! constants together are the key of the pipeline.
//!
//! - A file says what it needs, as in `{% include "shared/order.wgsl" %}`. Each is included once,
//!   and `shared/launch.wgsl` always.
//! - A constant is a size, a switch, or a name, as in `{% if function == "max" %}`. It is an error
//!   if no file reads the constant, or offers the name.
//! - Shapes are parameters and never constants, so that a new size compiles nothing. The host fills
//!   `Params` and the bindings by name.
//! - The compiler's and the checker's errors give the file and the line in `shaders/`.
//! - [`variants`](crate::variants) lists the variants, which the tests validate and translate for
//!   all three backends. An ONNX model's chain of elementwise nodes is a variant of
//!   `elementwise/chain` with its functions as constants, so only samples of those are listed.

use std::collections::HashSet;
use std::error::Error;
use std::sync::Mutex;

use minijinja::{Environment, OutputSpan, OutputSpanKind, UndefinedBehavior, Value};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};

use super::Kernel;
use super::kernel::Constant;
use crate::sync::lock;

/// Every file of `shaders/`, by its path there.
static FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/shaders.rs"));

/// Every kernel starts with the declarations that the runtime binds.
const KERNEL: &str = r#"{% include "shared/launch.wgsl" %}{% include kernel_file %}"#;

/// Plain WGSL.
#[derive(Clone)]
pub(crate) struct Source {
    pub text: String,
    /// Where each part of `text` was written. Empty for a user's kernel, which is no template.
    spans: Vec<OutputSpan>,
}

/// Finds the library's files, and includes each only once.
fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_loader(|path| {
        let file = [("", "")].iter().chain(FILES).find(|file| file.0 == path);
        Ok(file.map(|file| file.1.to_owned()))
    });
    let included = Mutex::new(HashSet::new());
    environment.set_path_join_callback(move |path, _| {
        if lock(&included).insert(path.to_owned()) { path.into() } else { "".into() }
    });
    environment
}

/// The text of every file in the folders of `kernels`, and of the shared ones.
pub(super) fn files_beside(kernels: &[Kernel]) -> impl Iterator<Item = &'static str> {
    let folder = |path: &'static str| path.rsplit_once('/').map_or("", |(folder, _)| folder);
    let folders: HashSet<_> =
        kernels.iter().map(|own| folder(own.name)).chain(["shared"]).collect();
    FILES.iter().filter(move |(path, _)| folders.contains(folder(path))).map(|&(_, text)| text)
}

/// An error and its causes. Of a template's, only the innermost says what is wrong and where.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = String> + 'a {
    std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string)
}

impl Source {
    pub(super) fn of(kernel: &Kernel) -> Result<Self, String> {
        let (mut environment, file) = (environment(), format!("{}.wgsl", kernel.name));
        let innermost = |error: minijinja::Error| causes(&error).last().unwrap_or_default();
        if let Some(text) = kernel.text {
            environment.add_template_owned(file.clone(), text).map_err(innermost)?;
        }
        let constants = kernel.constants.iter().map(|&(name, constant)| match constant {
            Constant::Number(number) => (name, Value::from(number)),
            Constant::Name(choice) => (name, Value::from(choice)),
            Constant::Cases(cases) => (name, cases.iter().copied().collect()),
        });
        let context = Value::from_pairs(constants.chain([("kernel_file", Value::from(file))]));
        let (text, spans) = (environment.template_from_str(KERNEL))
            .and_then(|template| template.render_with_spans(context))
            .map_err(innermost)?;
        check_constants(kernel, &environment)?;
        Ok(Self { text, spans })
    }

    /// A file of functions that are appended to a kernel.
    pub(super) fn helpers(path: &str, context: Value) -> Result<String, String> {
        let environment = environment();
        let text = environment.get_template(path).and_then(|template| template.render(context));
        text.map_err(|error| error.to_string())
    }

    /// A user's kernel.
    pub(super) fn plain(text: &str) -> Self {
        Self { text: text.to_owned(), spans: Vec::new() }
    }

    /// This with `helpers` at its end, so that spans are the same with and without them.
    pub(super) fn followed_by(&self, helpers: &str) -> Self {
        Self { text: format!("{}\n{helpers}", self.text), spans: self.spans.clone() }
    }

    /// The place where `span` starts, and the line there, on a line of their own.
    pub(super) fn quote(&self, span: naga::Span) -> Option<String> {
        let start = span.to_range()?.start;
        let lines_before = |from: usize| Some(self.text.get(from..start)?.matches('\n').count());
        let line = self.text.lines().nth(lines_before(0)?)?.trim();
        let place = match self.spans.iter().find(|part| part.output_range().contains(&start)) {
            Some(part) if part.kind() == OutputSpanKind::Expression => {
                format!("shaders/{}:{}", part.name(), part.line())
            }
            Some(part) => {
                let number = part.line() + lines_before(part.output_range().start)?;
                format!("shaders/{}:{number}", part.name())
            }
            None => format!("line {}", lines_before(0)? + 1),
        };
        Some(format!("\n  {place}: {line}"))
    }

    fn explain(&self, message: String, spans: impl Iterator<Item = naga::Span>) -> String {
        spans.filter_map(|span| self.quote(span)).fold(message, |all, place| all + &place)
    }

    pub(super) fn parse(&self) -> Result<naga::Module, String> {
        naga::front::wgsl::parse_str(&self.text).map_err(|error| {
            let message = [error.message()].into_iter().chain(error.notes()).collect::<Vec<_>>();
            self.explain(message.join("; "), error.labels().map(|(span, _)| span))
        })
    }

    /// Validates `module`, which is parsed from this.
    pub(super) fn validate(&self, module: &naga::Module) -> Result<ModuleInfo, String> {
        let mut validator = Validator::new(ValidationFlags::all(), Capabilities::all());
        validator.validate(module).map_err(|error| {
            let message = causes(error.as_inner()).collect::<Vec<_>>().join(": ");
            self.explain(message, error.spans().map(|&(span, _)| span))
        })
    }
}

/// A constant that no file reads, or a name that none offers, would silently give another variant.
fn check_constants(kernel: &Kernel, rendered: &Environment<'_>) -> Result<(), String> {
    let files: Vec<_> = rendered.templates().map(|(_, file)| file).collect();
    let read: HashSet<_> = files.iter().flat_map(|file| file.undeclared_variables(false)).collect();
    for &(name, constant) in &kernel.constants {
        if let Constant::Name(choice) = constant {
            let (literal, path) = (format!("\"{choice}\""), format!("/{choice}.wgsl"));
            // It chose a file to include.
            if files.iter().any(|file| file.name().ends_with(&path)) {
                continue;
            }
            if !files.iter().any(|file| file.source().contains(&literal)) {
                return Err(format!("its shader has no {name} {literal}"));
            }
        }
        if let Constant::Cases(cases) = constant {
            let code = files.iter().flat_map(|file| file.source().lines());
            let code = code.filter_map(|line| line.split("//").next());
            let words: HashSet<_> =
                code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric())).collect();
            if let Some(case) = cases.iter().find(|case| !words.contains(*case)) {
                return Err(format!("its shader has no case {case} among its {name}"));
            }
        }
        if !read.contains(name) {
            return Err(format!("its shader has no constant `{name}`"));
        }
    }
    Ok(())
}
