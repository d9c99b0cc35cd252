//! What ultralytics' exporter writes into a model. Its values are Python literals.

use std::collections::BTreeMap;

/// Any part may be missing, as other exporters write none.
pub(super) struct Metadata {
    pub names: BTreeMap<usize, String>,
    /// Such as `detect`, `obb`, `segment` or `pose`.
    pub task: Option<String>,
    /// The last layer, such as `Detect`.
    pub head: String,
    /// The height and width that the model was exported for.
    pub size: Option<[usize; 2]>,
    /// Each side of the input must be a multiple of this.
    pub stride: usize,
    /// The model holds its own NMS, or needs none.
    pub is_end_to_end: bool,
    /// Its own NMS was traced for this many images, and finds nothing in any more.
    pub largest_batch: Option<usize>,
    /// The keypoints of an object, and the numbers of each.
    pub keypoints: Option<[usize; 2]>,
}

impl Metadata {
    pub fn new(entries: &BTreeMap<String, String>) -> Self {
        let text = |key: &str| entries.get(key).map_or("", String::as_str);
        let sizes = |key| -> Vec<usize> {
            let words = text(key).split(['[', '(', ',', ')', ']']);
            let sizes = words.filter_map(|word| word.trim().parse::<u16>().ok());
            sizes.filter(|&size| size > 0).map(usize::from).collect()
        };
        let has_nms = text("args").contains("'nms': True");
        Self {
            names: names(text("names")).unwrap_or_default(),
            task: entries.get("task").cloned(),
            head: text("head").into(),
            size: match sizes("imgsz")[..] {
                [height, width] => Some([height, width]),
                [side] => Some([side, side]),
                _ => None,
            },
            stride: sizes("stride").into_iter().max().unwrap_or(32),
            is_end_to_end: text("end2end") == "True" || has_nms,
            largest_batch: has_nms.then(|| sizes("batch").first().copied().unwrap_or(1)),
            keypoints: sizes("kpt_shape").try_into().ok(),
        }
    }

    /// Whether ultralytics wrote it.
    pub fn is_yolo(&self) -> bool {
        self.size.is_some() && !self.has_task("classify")
    }

    pub fn has_task(&self, task: &str) -> bool {
        self.task.as_deref() == Some(task)
    }
}

/// Reads `{0: 'cat', 1: "rabbit's foot"}`, a list of names, or either as JSON.
fn names(text: &str) -> Option<BTreeMap<usize, String>> {
    let text = text.trim();
    let is_list = text.starts_with('[');
    let mut rest = match is_list {
        true => text.strip_prefix('[')?.strip_suffix(']')?,
        false => text.strip_prefix('{')?.strip_suffix('}')?,
    };
    let mut names = BTreeMap::new();
    while !rest.trim_start().is_empty() {
        let mut class = names.len();
        if !is_list {
            let (key, value) = rest.split_once(':')?;
            (class, rest) = (key.trim().trim_matches(['\'', '"']).parse().ok()?, value);
        }
        let (name, after) = string(rest.trim_start())?;
        names.insert(class, name);
        rest = after.trim_start();
        rest = if rest.is_empty() { rest } else { rest.strip_prefix(',')? };
    }
    Some(names)
}

/// The quoted string that `text` starts with, and what follows it.
fn string(text: &str) -> Option<(String, &str)> {
    let mut rest = text.chars();
    let quote = rest.next().filter(|quote| ['\'', '"'].contains(quote))?;
    // UTF-16, because JSON spells some characters as two halves.
    let mut units = Vec::new();
    loop {
        let code = match rest.next()? {
            end if end == quote => return Some((String::from_utf16_lossy(&units), rest.as_str())),
            '\\' => escaped(&mut rest)?,
            plain => plain.into(),
        };
        match u16::try_from(code) {
            Ok(unit) => units.push(unit),
            Err(_) => units.extend_from_slice(char::from_u32(code)?.encode_utf16(&mut [0; 2])),
        }
    }
}

/// The code of the character that is spelled after a backslash.
fn escaped(rest: &mut std::str::Chars<'_>) -> Option<u32> {
    let digits = match rest.next()? {
        'x' => 2,
        'u' => 4,
        'U' => 8,
        'n' => return Some('\n'.into()),
        'r' => return Some('\r'.into()),
        't' => return Some('\t'.into()),
        itself => return Some(itself.into()),
    };
    (0..digits).try_fold(0, |code, _| Some(code * 16 + rest.next()?.to_digit(16)?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_read_as_python_and_json_write_them() {
        let names = |text| {
            let names = super::names(text).unwrap_or_default();
            [0, 1, 2].map(|class| names.get(&class).cloned().unwrap_or(class.to_string()))
        };
        let python = r#"{0: 'a, 1: {b}', 2: 'it\'s "\\\t\xa0\u200b\U000e0001" é猫🐈'}"#;
        assert_eq!(names(python), ["a, 1: {b}", "1", "it's \"\\\t\u{a0}\u{200b}\u{e0001}\" é猫🐈"]);
        assert_eq!(
            names("{\r\n \"1\": \"\\ud83d\\udc08\",\r\n \"0\": \"\"\r\n}\r\n"),
            ["", "🐈", "2"]
        );
        assert_eq!(names(r#"['a', "b's",]"#), ["a", "b's", "2"]);
        for damaged in ["", "{", "{0: 'a}", "{0: 'a' 1: 'b'}", r"{0: '\xé'}", r"{0: '\Uffffffff'}"]
        {
            assert_eq!(names(damaged), ["0", "1", "2"], "{damaged}");
        }
    }
}
