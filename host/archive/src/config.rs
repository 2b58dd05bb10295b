//! Where the files go, and how that place is reached.

use std::{
    fs,
    path::{self, PathBuf},
    sync::Arc,
    time::Duration,
};

use object_store::{
    Certificate, ClientOptions, ObjectStore, RetryConfig, aws::AmazonS3Builder, local::LocalFileSystem, path::Path,
    prefix::PrefixStore,
};
use serde::Deserialize;
use url::Url;

#[derive(Clone, PartialEq)]
pub enum PlaceConfig {
    Folder(PathBuf),
    Bucket {
        /// `s3://bucket/prefix`
        url: String,
        endpoint: Option<String>,
        region: Option<String>,
        ca_file: Option<PathBuf>,
        credentials: Credentials,
    },
}

/// There is no default. Left to itself, the library would ask the network for the machine's credentials.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "credentials are { access_key_id = \"…\", secret_access_key = \"…\" }, or \"instance\""
)]
pub enum Credentials {
    Keys { access_key_id: String, secret_access_key: String, session_token: Option<String> },
    Role(Role),
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// That of the pod, the task or the machine, as the `AWS_` variables and the metadata service give it.
    Instance,
}

impl PlaceConfig {
    /// As a reader would name it. It holds no secret.
    pub fn location(&self) -> String {
        match self {
            Self::Folder(folder) => path::absolute(folder).unwrap_or(folder.clone()).display().to_string(),
            Self::Bucket { url, .. } => url.trim_end_matches('/').into(),
        }
    }

    /// It connects to nothing and makes nothing.
    pub(crate) fn open(&self) -> Result<Arc<dyn ObjectStore>, String> {
        let (url, endpoint, region, ca_file, credentials) = match self {
            Self::Bucket { url, endpoint, region, ca_file, credentials } => {
                (url, endpoint, region, ca_file, credentials)
            }
            Self::Folder(folder) => {
                // The folder need not be there yet, so the store is rooted above it.
                let prefix = Path::from_absolute_path(plain(folder)?).map_err(|error| error.to_string())?;
                return Ok(Arc::new(PrefixStore::new(LocalFileSystem::new().with_fsync(true), prefix)));
            }
        };
        let url = parse(url, &["s3"]).ok_or("`url` is not like \"s3://bucket/prefix\"")?;
        let prefix = Path::from_url_path(url.path()).map_err(|error| error.to_string())?;

        let mut builder = match credentials.clone() {
            Credentials::Role(Role::Instance) => AmazonS3Builder::from_env(),
            Credentials::Keys { access_key_id, secret_access_key, session_token } => {
                let (id, secret) =
                    (key(&access_key_id, "access_key_id")?, key(&secret_access_key, "secret_access_key")?);
                let builder = AmazonS3Builder::new().with_access_key_id(id).with_secret_access_key(secret);
                match session_token.filter(|token| !token.is_empty()) {
                    Some(token) => builder.with_token(key(&token, "session_token")?),
                    None => builder,
                }
            }
        };
        let mut options = ClientOptions::new().with_timeout(Duration::from_secs(60));
        if let Some(endpoint) = endpoint {
            let endpoint = parse(endpoint, &["http", "https"]).ok_or("`endpoint` is not like \"https://host:9000\"")?;
            options = options.with_allow_http(endpoint.scheme() == "http");
            builder = builder.with_endpoint(endpoint);
        }
        if let Some(region) = region {
            builder = builder.with_region(key(region, "region")?);
        }
        if let Some(file) = ca_file {
            let pem = fs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
            let found = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
            let found = found.ok_or_else(|| format!("{} holds no PEM certificate", file.display()))?;
            options = found.into_iter().fold(options, ClientOptions::with_root_certificate);
            options = options.with_no_system_certificates(true);
        }
        // The archiver tries again for ever, with an alarm. These few tries only spare it a passing error.
        let retry = RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(10), ..RetryConfig::default() };
        let builder = builder.with_bucket_name(url.host_str().unwrap_or_default());
        let bucket =
            builder.with_client_options(options).with_retry(retry).build().map_err(|error| error.to_string())?;
        Ok(Arc::new(PrefixStore::new(bucket, prefix)))
    }
}

/// A URL with a host, and nowhere to hide a password.
fn parse(text: &str, schemes: &[&str]) -> Option<Url> {
    let url = Url::parse(text).ok().filter(|url| schemes.contains(&url.scheme()) && url.has_host())?;
    (url.username().is_empty() && url.password().is_none() && url.query().is_none()).then_some(url)
}

/// It goes into a header. A secret from a file often ends in a line break.
fn key<'a>(value: &'a str, name: &str) -> Result<&'a str, String> {
    let is_sound = |value: &&str| !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_graphic());
    Some(value.trim()).filter(is_sound).ok_or_else(|| format!("`{name}` is empty, or has a space or an odd character"))
}

/// The absolute path with no `..`, which an object's path cannot hold.
fn plain(folder: &path::Path) -> Result<PathBuf, String> {
    let folder = path::absolute(folder).map_err(|error| error.to_string())?;
    let resolve = |above: &path::Path| Some(above.canonicalize().ok()?.join(folder.strip_prefix(above).ok()?));
    Ok(folder.ancestors().find_map(resolve).unwrap_or(folder.clone()))
}
