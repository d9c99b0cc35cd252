//! Files from the Hugging Face hub, fetched once into a cache.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use inbounds::files::write_whole;
use indicatif::{ProgressBar, ProgressStyle};
use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

use super::notice;

/// One version of one file, with what it takes to tell that a copy is whole.
pub struct HubFile<'a> {
    pub repository: &'a str,
    pub revision: &'a str,
    pub name: &'a str,
    pub bytes: u64,
    pub sha256: &'a str,
}

pub struct Hub {
    pub endpoint: String,
    pub proxy: Option<ureq::Proxy>,
    pub cache: PathBuf,
    /// How long the server may stay silent.
    pub patience: Duration,
}

impl Hub {
    /// Honours `HF_ENDPOINT`, `INBOUNDS_CACHE_DIR` and the usual proxy variables.
    pub fn from_environment() -> Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let cache = (variable("INBOUNDS_CACHE_DIR").map(PathBuf::from))
            .or_else(|| Some(dirs::cache_dir()?.join("inbounds")))
            .context("this user has no cache folder; set INBOUNDS_CACHE_DIR")?;
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        Ok(Self {
            endpoint: endpoint.to_string_lossy().trim().into(),
            proxy: ureq::Proxy::try_from_env(),
            cache,
            patience: Duration::from_secs(30),
        })
    }

    /// The path of a verified copy of `file`, downloaded if the cache has none.
    pub fn fetch(&self, file: &HubFile<'_>) -> Result<PathBuf> {
        let folder = self.cache.join(file.repository).join(file.revision);
        let path = folder.join(file.name);
        let is_cached = || std::fs::read(&path).is_ok_and(|bytes| file.verify(&bytes).is_ok());
        match std::fs::read(&path).map(|bytes| file.verify(&bytes)) {
            Ok(Ok(())) => return Ok(path),
            Ok(Err(_)) => {
                notice!("{} is damaged, and will be fetched again", path.display());
                // If this fails, so will replacing it, with the reason.
                let _ = std::fs::remove_file(&path);
            }
            Err(_) => {}
        }
        std::fs::create_dir_all(&folder).with_context(|| {
            format!("cannot make the folder {}; set INBOUNDS_CACHE_DIR", folder.display())
        })?;
        let HubFile { repository, revision, name, .. } = file;
        let endpoint = self.endpoint.trim_end_matches('/');
        let url = format!("{endpoint}/{repository}/resolve/{revision}/{name}");
        notice!("downloading {repository} ({} MB) to {}", file.bytes / 1_000_000, path.display());
        // It stays in memory until it is verified, so an interruption leaves nothing behind.
        let bytes = self.download(&url, file).with_context(|| format!("cannot download {url}"))?;
        match write_whole(&path, |writer| writer.write_all(&bytes)) {
            // On Windows, the rename fails if another process has just put its own copy there.
            Err(error) if !is_cached() => {
                Err(error).context(format!("cannot write {}", path.display()))
            }
            _ => Ok(path),
        }
    }

    fn download(&self, url: &str, file: &HubFile<'_>) -> Result<Vec<u8>> {
        #[allow(deprecated, reason = "ring lacks post-quantum ciphers, but is quick to build")]
        let ciphers = Arc::new(rustls::crypto::ring::default_provider());
        // The system's trust store, which holds the certificate of a company's proxy.
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(ciphers);
        let patience = Some(self.patience);
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .proxy(self.proxy.clone())
            .timeout_resolve(patience)
            .timeout_connect(patience)
            .timeout_per_write(patience)
            .timeout_per_read(patience);
        let body = config.build().new_agent().get(url).call()?.into_body();

        let style = "{bar:40} {decimal_bytes}/{decimal_total_bytes}, {eta} left";
        let progress =
            ProgressBar::new(file.bytes).with_style(ProgressStyle::with_template(style)?);
        let mut bytes = Vec::with_capacity(file.bytes as usize + 1);
        let read =
            progress.wrap_read(body.into_reader()).take(file.bytes + 1).read_to_end(&mut bytes);
        progress.finish_and_clear();
        read.with_context(|| {
            format!("it broke off after {} of {} bytes", bytes.len(), file.bytes)
        })?;
        file.verify(&bytes).map(|()| bytes)
    }
}

impl HubFile<'_> {
    fn verify(&self, bytes: &[u8]) -> Result<()> {
        ensure!(bytes.len() as u64 == self.bytes, "what came is not {} bytes long", self.bytes);
        let sha256 = format!("{:x}", Sha256::digest(bytes));
        ensure!(sha256 == self.sha256, "its SHA-256 is {sha256}, not {}", self.sha256);
        Ok(())
    }
}
