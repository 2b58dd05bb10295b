//! A private SeaweedFS server, which stands for S3.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use serde_json::json;

use crate::wait::block_on;
use crate::{PATIENCE, Workdir, free_port, wait_until};

/// One bucket on loopback, which only these keys open. Dropping it kills the server.
pub struct Bucket {
    _workdir: Workdir,
    address: SocketAddr,
    client: AmazonS3,
}

impl Bucket {
    pub const NAME: &str = "records";
    pub const KEY_ID: &str = "the-key-of-the-tests";
    pub const SECRET: &str = "the-secret-of-the-tests";

    /// Runs the `weed` in the folder `ONCEWARD_TEST_SEAWEEDFS_BIN`, or else the one on the path.
    pub fn start() -> Self {
        let (mut workdir, address) = (Workdir::new("bucket"), SocketAddr::from((Ipv4Addr::LOCALHOST, free_port())));
        let credentials = [json!({"accessKey": Self::KEY_ID, "secretKey": Self::SECRET})];
        let identities = json!({"identities": [{"name": "tests", "credentials": credentials, "actions": ["Admin"]}]});
        fs::write(workdir.path().join("s3.json"), identities.to_string()).expect("write the server's config");

        let folder = PathBuf::from(env::var_os("ONCEWARD_TEST_SEAWEEDFS_BIN").unwrap_or_default());
        let mut command = Command::new(folder.join("weed"));
        command.args(["server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-dir=."]);
        command.args([
            "-master.peers=none",
            "-master.volumeSizeLimitMB=64",
            "-volume.max=32",
            "-volume.minFreeSpace=0",
        ]);
        command.args(["-filer", "-filer.localSocket=filer.sock", "-s3", "-s3.localSocket=s3.sock"]);
        command.args(["-s3.config=s3.json", "-s3.port.iceberg=0", &format!("-s3.port={}", address.port())]);
        let ports =
            ["master.port", "volume.port", "filer.port"].into_iter().flat_map(|it| [it.into(), format!("{it}.grpc")]);
        command.args(ports.chain(["s3.port.grpc".into()]).map(|port| format!("-{port}={}", free_port())));
        workdir.spawn(command.env_clear());

        let client = AmazonS3Builder::new()
            .with_endpoint(format!("http://{address}"))
            .with_allow_http(true)
            .with_bucket_name(Self::NAME)
            .with_access_key_id(Self::KEY_ID)
            .with_secret_access_key(Self::SECRET)
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
        let client = client.build().expect("make an S3 client");
        // An admin's first object makes the bucket.
        wait_until("SeaweedFS to take a file", PATIENCE, || {
            workdir.assert_running();
            block_on(client.put(&"ready".into(), "yes".into())).is_ok()
        });
        Self { _workdir: workdir, address, client }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Copies all that lies below `prefix` into a folder, under the same paths.
    pub fn download(&self, prefix: &str, folder: &Path) {
        let listed: Vec<_> = block_on(self.client.list(Some(&prefix.into())).try_collect()).expect("list the bucket");
        for object in listed {
            let bytes = block_on(async { self.client.get(&object.location).await?.bytes().await });
            let file = folder.join(object.location.as_ref());
            fs::create_dir_all(file.parent().expect("it lies in the folder")).expect("make a folder");
            fs::write(file, bytes.expect("read an object")).expect("write a file");
        }
    }
}
