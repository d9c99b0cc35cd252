//! Pascal VOC's XML annotations.

use anyhow::{Context, Result, bail};
use roxmltree::{Document, Node, ParsingOptions};

use super::{Entry, Label, Shape, class_name};
use crate::data::outline::Outline;
use crate::data::text::number;

pub fn parse(text: &str) -> Result<Entry> {
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let document = Document::parse_with_options(text.trim_start(), options)?;
    let root = document.root_element();
    if !is_named(root, "annotation") {
        bail!("it starts with <{}>, not with <annotation>", root.tag_name().name());
    }
    // Only children count: the <part>s of an object have names and boxes too.
    let labels = root.children().filter(|&node| is_named(node, "object")).map(|object| {
        let line = || document.text_pos_at(object.range().start).row;
        label(object).with_context(|| format!("the object on line {}", line()))
    });
    let size = child(root, "size").and_then(|size| numbers(size, ["width", "height"]).ok());
    let size = size.filter(|size| size.iter().all(|&side| side > 0.0));
    Ok(Entry { size, labels: labels.collect::<Result<_>>()?, ..Entry::default() })
}

fn label(object: Node<'_, '_>) -> Result<Label> {
    let class = class_name(&value(object, "name").context("it has no <name>")?)?;
    let label = match (child(object, "robndbox"), child(object, "bndbox")) {
        // As roLabelImg saves a rotated box: in radians, clockwise.
        (Some(rotated), _) => {
            let [x, y, width, height, angle] = numbers(rotated, ["cx", "cy", "w", "h", "angle"])?;
            let outline =
                Outline { centre: [x, y], size: [width, height], degrees: angle.to_degrees() };
            Label::of_points(class, Shape::Oriented, outline.corners().into())
        }
        (None, Some(upright)) => {
            let bounds = numbers(upright, ["xmin", "ymin", "xmax", "ymax"])?;
            // CVAT adds an angle in degrees.
            let attributes = child(object, "attributes").into_iter().flat_map(|all| all.children());
            let mut turns = attributes
                .filter(|&node| value(node, "name").is_some_and(|name| name == "rotation"));
            match turns.find_map(|node| numbers(node, ["value"]).ok()) {
                Some([degrees]) if degrees != 0.0 => Label::of_points(
                    class,
                    Shape::Oriented,
                    Outline { degrees, ..Outline::upright(bounds) }.corners().into(),
                ),
                _ => Label::of_box(class, bounds),
            }
        }
        (None, None) => bail!("it has no <bndbox>"),
    };
    let is_difficult = match value(object, "difficult").map(|flag| flag.to_lowercase()).as_deref() {
        None | Some("false" | "no" | "unspecified") => false,
        Some("true" | "yes") => true,
        Some(flag) => number(flag).context("<difficult>")? != 0.0,
    };
    Ok(Label { is_difficult, ..label })
}

fn is_named(node: Node<'_, '_>, name: &str) -> bool {
    node.is_element() && node.tag_name().name().eq_ignore_ascii_case(name)
}

fn child<'a, 'text>(node: Node<'a, 'text>, name: &str) -> Option<Node<'a, 'text>> {
    node.children().find(|&child| is_named(child, name))
}

/// The text in a child, unless it is blank.
fn value(node: Node<'_, '_>, name: &str) -> Option<String> {
    let pieces =
        child(node, name)?.children().filter(Node::is_text).filter_map(|piece| piece.text());
    Some(pieces.collect::<String>().trim().to_owned()).filter(|text| !text.is_empty())
}

fn numbers<const N: usize>(node: Node<'_, '_>, names: [&str; N]) -> Result<[f64; N]> {
    let mut numbers = [0.0; N];
    for (slot, name) in numbers.iter_mut().zip(names) {
        let text = value(node, name).with_context(|| format!("it has no <{name}>"))?;
        *slot = number(&text).with_context(|| format!("<{name}>"))?;
    }
    Ok(numbers)
}
