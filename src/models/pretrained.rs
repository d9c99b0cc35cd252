//! The ResNets' weights, trained on ImageNet.

use std::path::PathBuf;

use super::Trunk;
use super::hub::{Hub, HubFile};
use crate::{Error, Result};

const FILES: [HubFile<'static>; 3] = [
    HubFile {
        repository: "timm/resnet18.a1_in1k",
        revision: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        name: "model.safetensors",
        bytes: 46_807_446,
        sha256: "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    },
    HubFile {
        repository: "timm/resnet34.a1_in1k",
        revision: "0e8757122c4c09b15fb9300c0fd09b3fe89e28bf",
        name: "model.safetensors",
        bytes: 87_278_522,
        sha256: "829a220f9529d2b1ffdc8719d3273463001e0daf411eaf1916865d9db62c0ed2",
    },
    HubFile {
        repository: "timm/resnet50.a1_in1k",
        revision: "767268603ca0cb0bfe326fa87277f19c419566ef",
        name: "model.safetensors",
        bytes: 102_469_840,
        sha256: "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    },
];

impl Trunk {
    /// The file of its weights from ImageNet, with the classifier as `fc`: `timm/resnet18.a1_in1k`
    /// (47 MB), `resnet34.a1_in1k` (87 MB) or `resnet50.a1_in1k` (102 MB), under Apache-2.0.
    ///
    /// It is downloaded from the Hugging Face hub once, and `progress` is told the bytes so far and
    /// in all. An error from `progress` ends the download. The file enters the cache only if its
    /// length and SHA-256 are right. It is checked at every call, and fetched again if it is
    /// damaged.
    ///
    /// | Variable | Effect |
    /// |---|---|
    /// | `INBOUNDS_CACHE_DIR` | A cache of this library's own. If none of this, `HF_HOME` and `HF_HUB_CACHE` is set, it is `inbounds` in the user's cache folder, and the hub's usual cache is searched too |
    /// | `HF_HOME`, `HF_HUB_CACHE` | The hub's cache, which is shared with `huggingface_hub` |
    /// | `HF_HUB_OFFLINE` | No server is asked |
    /// | `HF_TOKEN`, `HF_ENDPOINT` | A token, and a mirror |
    /// | `HTTPS_PROXY`, `ALL_PROXY`, `HTTP_PROXY` | An HTTP proxy, in that order. Certificates are checked against the system's trust store |
    /// | `NO_PROXY` | The hosts that are reached without it |
    pub fn pretrained(self, mut progress: impl FnMut(u64, u64) -> Result<()>) -> Result<PathBuf> {
        let file @ HubFile { repository, name, .. } = &FILES[self as usize];
        let hub = Hub::from_variables(|name| std::env::var_os(name));
        let failure = |error: anyhow::Error| Error::File {
            op: "Trunk::pretrained",
            path: repository.into(),
            message: format!(
                "{error:#}\nWith no network here, copy {name} from \
                 https://huggingface.co/{repository} by other means, and pass it as --weights FILE."
            ),
        };
        // Only `progress` gives errors of the library's own type.
        hub.and_then(|hub| hub.fetch(file, &mut progress))
            .map_err(|error| error.downcast().unwrap_or_else(failure))
    }
}
