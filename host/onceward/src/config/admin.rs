//! `[admin]`: where the admin API listens, its TLS, and the changes that need a second person.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use onceward_engine::Span;
use serde::Deserialize;

use crate::api::Change;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AdminConfig {
    pub listen: Listen,
    pub tls: Option<TlsConfig>,
    pub approval: ApprovalConfig,
}

impl Default for AdminConfig {
    fn default() -> Self {
        Self { listen: Listen(([127, 0, 0, 1], 7700).into()), tls: None, approval: ApprovalConfig::default() }
    }
}

impl AdminConfig {
    pub(super) fn anchor(&mut self, folder: &Path) {
        if let Some(TlsConfig { certificate, key }) = &mut self.tls {
            (*certificate, *key) = (folder.join(&*certificate), folder.join(&*key));
        }
    }
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsConfig {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ApprovalConfig {
    pub changes: Vec<Change>,
    pub expires_after: Span,
}

impl Default for ApprovalConfig {
    fn default() -> Self {
        Self { changes: Vec::new(), expires_after: Span::minutes(24 * 60) }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Listen(pub SocketAddr);

impl TryFrom<String> for Listen {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let address = text.trim().to_lowercase().replace("localhost", "127.0.0.1").parse();
        address
            .map(Self)
            .map_err(|_| format!("{text:?} is not an address and a port; write one like \"127.0.0.1:7700\""))
    }
}
