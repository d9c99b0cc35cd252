use image::{Rgb, RgbImage};

use crate::frame::{Frame, fitted};
use crate::metadata::Metadata;

#[test]
fn names_are_read_as_python_and_json_write_them() {
    let names = |text: &str| {
        let metadata = Metadata::new(&[("names".into(), text.into())].into());
        [0, 1, 2].map(|class| metadata.name(class))
    };
    let python = r#"{0: 'a, 1: {b}', 2: 'it\'s "\\\t\xa0\u200b\U000e0001" é猫🐈'}"#;
    assert_eq!(names(python), ["a, 1: {b}", "1", "it's \"\\\t\u{a0}\u{200b}\u{e0001}\" é猫🐈"]);
    assert_eq!(names("{\r\n \"1\": \"\\ud83d\\udc08\",\r\n \"0\": \"\"\r\n}\r\n"), ["", "🐈", "2"]);
    assert_eq!(names(r#"['a', "b's",]"#), ["a", "b's", "2"]);
    for damaged in ["", "{", "{0: 'a}", "{0: 'a' 1: 'b'}", r"{0: '\xé'}", r"{0: '\Uffffffff'}"] {
        assert_eq!(names(damaged), ["0", "1", "2"], "{damaged}");
    }
}

#[test]
fn the_letterbox_samples_and_pads_as_ultralytics_does() {
    assert_eq!(fitted([1280, 853], [640, 640]), [640, 426]);
    assert_eq!(fitted([1, 9000], [640, 320]), [1, 320]);
    let row = |values: &[u8], width| {
        let photo = RgbImage::from_fn(values.len() as u32, 1, |x, _| Rgb([values[x as usize]; 3]));
        let frame = Frame::new(photo.dimensions().into(), [width, 1], [width + 3, 1]).unwrap();
        Vec::from_iter(frame.picture(&photo).pixels().map(|pixel| pixel[0]))
    };
    assert_eq!(row(&[0, 100], 4), [114, 0, 25, 75, 100, 114, 114]);
    assert_eq!(row(&[255, 10, 255, 255, 20, 255], 2), [114, 10, 20, 114, 114]);
    assert!(Frame::new([1, 1], [1, 1], [u32::MAX; 2]).is_err());
}
