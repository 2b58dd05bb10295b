//! A schema registry on loopback, with as much of the API as serializers and hosts use.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use openssl::pkey::PKey;
use openssl::ssl::{SslAcceptor, SslMethod};
use openssl::x509::X509;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{Service, self_signed};

pub struct Registry {
    schemas: Arc<Schemas>,
    service: Service,
}

#[derive(Default)]
struct Schemas(Mutex<Vec<Value>>);

impl Registry {
    pub fn start() -> Self {
        let schemas = Arc::<Schemas>::default();
        let served = schemas.clone();
        Self { schemas, service: Service::start(Duration::ZERO, move |call| served.answer(&call.path, &call.body)) }
    }

    pub fn url(&self) -> String {
        self.service.url()
    }

    pub fn address(&self) -> SocketAddr {
        self.url().trim_start_matches("http://").parse().expect("a service is at an address")
    }

    /// Gives the five bytes that a message of this schema starts with. The kind is `AVRO`, `PROTOBUF` or `JSON`.
    pub fn register(&self, kind: &str, schema: impl ToString) -> Vec<u8> {
        let entry = self.schemas.register(kind, &json!({"schemaType": kind, "schema": schema.to_string()}));
        [&[0][..], &(entry["id"].as_u64().expect("it has an id") as u32).to_be_bytes()].concat()
    }

    /// Serves reads over TLS too, to those who send this `Authorization`. Gives the URL and the certificate.
    pub fn secure(&self, authorization: &'static str) -> (String, Vec<u8>) {
        let (certificate, key) = self_signed().expect("make a certificate");
        let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).expect("set up TLS");
        acceptor.set_certificate(&X509::from_pem(&certificate).expect("it is PEM")).expect("take the certificate");
        acceptor.set_private_key(&PKey::private_key_from_pem(&key).expect("it is PEM")).expect("take the key");
        let (acceptor, schemas) = (acceptor.build(), self.schemas.clone());
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("listen on loopback");
        let url = format!("https://{}", listener.local_addr().expect("the socket has an address"));
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten().flat_map(|stream| acceptor.accept(stream)) {
                let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let (status, body) = match head.first().and_then(|line| line.split([' ', '?']).nth(1)) {
                    Some(path) if head.contains(&format!("authorization: {authorization}")) => {
                        schemas.answer(path, &Value::Null)
                    }
                    _ => (401, json!({"error_code": 401})),
                };
                let length = body.to_string().len();
                _ = write!(stream, "HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}");
            }
        });
        (url, certificate)
    }
}

impl Schemas {
    /// A request with a body is a POST.
    fn answer(&self, path: &str, body: &Value) -> (u16, Value) {
        let find = |fits: &dyn Fn(&Value) -> bool| self.0.lock().iter().find(|entry| fits(entry)).cloned();
        let is = |number: &Value, text: &str| text.parse::<Value>().is_ok_and(|parsed| parsed == *number);
        let found = match path.split('/').collect::<Vec<_>>()[1..] {
            ["subjects", subject, "versions"] | ["subjects", subject] if body.is_object() => {
                Some(self.register(subject, body))
            }
            ["subjects", subject, "versions", version] => {
                find(&|entry| entry["subject"] == subject && is(&entry["version"], version))
            }
            ["schemas", "types"] => Some(json!(["JSON", "PROTOBUF", "AVRO"])),
            ["schemas", "ids", id] => find(&|entry| is(&entry["id"], id)),
            ["schemas", "guids", guid] => find(&|entry| entry["guid"] == guid),
            _ => return (404, json!({"error_code": 404})),
        };
        found.map_or((404, json!({"error_code": 40403})), |entry| (200, entry))
    }

    fn register(&self, subject: &str, schema: &Value) -> Value {
        let mut entries = self.0.lock();
        let versions: Vec<_> = entries.iter().filter(|entry| entry["subject"] == subject).collect();
        if let Some(known) = versions.iter().find(|entry| entry["schema"] == schema["schema"]) {
            return (*known).clone();
        }
        let (id, version) = (entries.len() + 1, versions.len() + 1);
        let mut entry = json!({
            "id": id, "guid": format!("{id:08x}-abcd-4000-8000-0123456789ab"), "subject": subject, "version": version,
            "schema": schema["schema"], "references": schema.get("references").unwrap_or(&json!([])),
        });
        // Registries leave the type out for Avro.
        if let Some(kind) = schema.get("schemaType").filter(|kind| *kind != "AVRO") {
            entry["schemaType"] = kind.clone();
        }
        entries.push(entry.clone());
        entry
    }
}
