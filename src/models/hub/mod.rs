//! Files from the Hugging Face hub, fetched once into a cache.

#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use ureq::Proxy;
use ureq::tls::{RootCerts, TlsConfig};

use crate::files::write_whole;
use crate::notice;

const HUGGING_FACE: &str = "https://huggingface.co";

/// One version of one file, with what it takes to tell that a copy is whole.
pub struct HubFile<'a> {
    pub repository: &'a str,
    pub revision: &'a str,
    pub name: &'a str,
    pub bytes: u64,
    pub sha256: &'a str,
}

pub struct Hub {
    endpoint: String,
    proxy: Option<Proxy>,
    token: Option<String>,
    is_offline: bool,
    /// Those that are searched. Downloads go into the first.
    caches: Vec<Cache>,
    /// How long the server may stay silent.
    timeout: Duration,
}

enum Cache {
    Own(PathBuf),
    /// Laid out as `huggingface_hub` does, so that each finds what the other has fetched.
    Shared(PathBuf),
}

impl Cache {
    fn path(&self, HubFile { repository, revision, name, .. }: &HubFile<'_>) -> PathBuf {
        let snapshots = format!("models--{}/snapshots", repository.replace('/', "--"));
        match self {
            Self::Own(folder) => folder.join(repository),
            Self::Shared(folder) => folder.join(snapshots),
        }
        .join(revision)
        .join(name)
    }
}

impl Hub {
    pub fn from_variables(get: impl Fn(&str) -> Option<OsString>) -> Result<Self> {
        let path = |name: &str| get(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let text = |name: &str| {
            let text = get(name)?.to_string_lossy().trim().to_owned();
            Some(text).filter(|text| !text.is_empty())
        };
        let usual_home = || {
            Some(
                path("XDG_CACHE_HOME")
                    .or(dirs::home_dir().map(|home| home.join(".cache")))?
                    .join("huggingface"),
            )
        };
        let home = path("HF_HOME").or_else(usual_home);
        let chosen = path("HF_HUB_CACHE").or(path("HF_HOME").map(|home| home.join("hub")));
        let mut caches = Vec::from_iter(path("INBOUNDS_CACHE_DIR").map(Cache::Own));
        caches.extend(chosen.map(Cache::Shared));
        if caches.is_empty() {
            caches.extend(dirs::cache_dir().map(|folder| Cache::Own(folder.join("inbounds"))));
            caches.extend(home.iter().map(|home| Cache::Shared(home.join("hub"))));
        }
        ensure!(!caches.is_empty(), "this user has no cache folder; set HF_HOME");

        let endpoint = text("HF_ENDPOINT").unwrap_or(HUGGING_FACE.into());
        let scheme = if endpoint.starts_with("http:") { "http_proxy" } else { "https_proxy" };
        let either_case = |name: &str| text(name).or_else(|| text(&name.to_uppercase()));
        let proxy =
            [scheme, "all_proxy", "https_proxy", "http_proxy"].into_iter().find_map(either_case);
        let proxy =
            proxy.map(|url| proxy_but_for(&url, &either_case("no_proxy").unwrap_or_default()));
        let offline = text("HF_HUB_OFFLINE").unwrap_or_default().to_lowercase();
        Ok(Self {
            proxy: proxy.transpose().context("the proxy variable holds no valid URL")?,
            token: text("HF_TOKEN"),
            is_offline: ["1", "on", "yes", "true"].contains(&offline.as_str()),
            timeout: Duration::from_secs(30),
            endpoint,
            caches,
        })
    }

    /// The path of a verified copy of `file`, downloaded if no cache has one.
    pub fn fetch(
        &self,
        file: &HubFile<'_>,
        progress: &mut dyn FnMut(u64, u64) -> crate::Result<()>,
    ) -> Result<PathBuf> {
        let is_whole =
            |path: &PathBuf| std::fs::read(path).is_ok_and(|bytes| file.verify(&bytes).is_ok());
        if let Some(path) = self.caches.iter().map(|cache| cache.path(file)).find(is_whole) {
            return Ok(path);
        }
        let path = self.caches[0].path(file);
        ensure!(
            !self.is_offline,
            "HF_HUB_OFFLINE is set, and {} is missing or damaged",
            path.display()
        );
        // If this fails, so will replacing it, with the reason.
        if std::fs::remove_file(&path).is_ok() {
            notice::warn(format_args!("{} is damaged, and will be fetched again", path.display()));
        }
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder).with_context(|| {
            format!(
                "cannot make the folder {}; set INBOUNDS_CACHE_DIR or HF_HOME",
                folder.display()
            )
        })?;
        let HubFile { repository, revision, name, bytes, .. } = file;
        let url = format!(
            "{}/{repository}/resolve/{revision}/{name}",
            self.endpoint.trim_end_matches('/')
        );
        notice::warn(format_args!(
            "downloading {repository} ({} MB) to {}",
            bytes / 1_000_000,
            path.display()
        ));
        // It stays in memory until it is verified, so an interruption leaves nothing behind.
        let bytes = self
            .download(&url, file, progress)
            .with_context(|| format!("cannot download {url}"))?;
        match write_whole(&path, |writer| writer.write_all(&bytes)) {
            // On Windows, the rename fails if another process has just put its own copy there.
            Err(error) if !is_whole(&path) => {
                Err(error).context(format!("cannot write {}", path.display()))
            }
            _ => Ok(path),
        }
    }

    fn download(
        &self,
        url: &str,
        file: &HubFile<'_>,
        progress: &mut dyn FnMut(u64, u64) -> crate::Result<()>,
    ) -> Result<Vec<u8>> {
        #[allow(deprecated, reason = "ring lacks post-quantum ciphers, but is quick to build")]
        let ciphers = Arc::new(rustls::crypto::ring::default_provider());
        // The system's trust store, which holds the certificate of a company's proxy.
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(ciphers);
        let timeout = Some(self.timeout);
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .proxy(self.proxy.clone())
            // A mirror may redirect within itself. The hub's storage must not see the token.
            .redirect_auth_headers(ureq::config::RedirectAuthHeaders::SameHost)
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_per_write(timeout)
            .timeout_per_read(timeout);
        let mut request = config.build().new_agent().get(url);
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let body = match request.call() {
            Err(ureq::Error::StatusCode(status @ (401 | 403))) => {
                anyhow::bail!("the server refused it with {status}; check HF_TOKEN")
            }
            answer => answer?.into_body(),
        };
        let (mut body, mut bytes) = (body.into_reader().take(file.bytes + 1), Vec::new());
        loop {
            let read = body.by_ref().take(1 << 20).read_to_end(&mut bytes);
            let cut = || format!("it broke off after {} of {} bytes", bytes.len(), file.bytes);
            if read.with_context(cut)? == 0 {
                return file.verify(&bytes).map(|()| bytes);
            }
            progress(file.bytes.min(bytes.len() as u64), file.bytes)?;
        }
    }
}

/// ureq's own reading of the variables puts `ALL_PROXY` first, which is often SOCKS.
fn proxy_but_for(url: &str, exceptions: &str) -> Result<Proxy, ureq::Error> {
    let plain = Proxy::new(url)?;
    let builder = Proxy::builder(plain.protocol()).host(plain.host()).port(plain.port());
    let builder = plain.username().into_iter().fold(builder, |own, name| own.username(name));
    let builder = plain.password().into_iter().fold(builder, |own, word| own.password(word));
    let exceptions = exceptions.split(',').map(str::trim).filter(|host| !host.is_empty());
    exceptions.fold(builder, |own, host| own.no_proxy(host)).build()
}

impl HubFile<'_> {
    fn verify(&self, bytes: &[u8]) -> Result<()> {
        ensure!(bytes.len() as u64 == self.bytes, "what came is not {} bytes long", self.bytes);
        let sha256 = format!("{:x}", Sha256::digest(bytes));
        ensure!(sha256 == self.sha256, "its SHA-256 is {sha256}, not {}", self.sha256);
        Ok(())
    }
}
