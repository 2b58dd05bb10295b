//! TLS and SASL, both ended by the proxy.

use std::{io, net::TcpStream, time::Duration};

use onceward_kafka::{Cluster, EmbeddedBroker};
use openssl::{
    asn1::Asn1Time,
    ec::{EcGroup, EcKey},
    hash::MessageDigest,
    nid::Nid,
    pkey::PKey,
    ssl::{SslAcceptor, SslMethod},
    x509::{X509, X509NameBuilder, extension::SubjectAlternativeName},
};
use rdkafka::types::RDKafkaApiKey;

use crate::{
    proxy::{self, Hooks, Stream},
    rig::*,
};

const SASL_HANDSHAKE: i16 = 17;
const API_VERSIONS: i16 = 18;
const SASL_AUTHENTICATE: i16 = 36;

/// Lets in the user `ann`, by PLAIN, with the password `right-secret`.
struct Gate(SslAcceptor);

impl Hooks for Gate {
    fn accept(&self, client: TcpStream) -> io::Result<Box<dyn Stream>> {
        Ok(Box::new(self.0.accept(client).map_err(|error| io::Error::other(error.to_string()))?))
    }

    fn answer(&self, api: i16, request: &[u8]) -> Option<Vec<u8>> {
        let has = |bytes: &[u8]| proxy::find(request, bytes).is_some();
        let refusal = |why: &str| [&[0, 58, 0, why.len() as u8], why.as_bytes(), &[0; 4]].concat();
        let body = match api {
            // No error, and no list of other mechanisms.
            SASL_HANDSHAKE => vec![0; 6],
            // No error, a null message, and no bytes.
            SASL_AUTHENTICATE if has(b"\0ann\0right-secret") => vec![0, 0, 0xff, 0xff, 0, 0, 0, 0],
            SASL_AUTHENTICATE if has(b"n,,n=ann,r=") => refusal("saw a SCRAM greeting"),
            SASL_AUTHENTICATE => refusal("wrong password"),
            _ => return None,
        };
        Some([&request[4..8], &body].concat())
    }

    /// Adds the two SASL requests to the list in the mock's answer, which is in version 0 to 2 of its form.
    fn rewrite(&self, api: i16, response: &mut Vec<u8>) {
        if api == API_VERSIONS && response[4..6] == [0, 0] {
            response[9] += 2;
            response
                .splice(10..10, [SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 0].into_iter().flat_map(i16::to_be_bytes));
        }
    }
}

/// The proxy's address, and its self-signed certificate.
fn gate(broker: &EmbeddedBroker) -> Result<(String, String), Box<dyn std::error::Error>> {
    let key = PKey::from_ec_key(EcKey::generate(&*EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?)?)?;
    let mut name = X509NameBuilder::new()?;
    name.append_entry_by_text("CN", "test broker")?;
    let (name, mut certificate) = (name.build(), X509::builder()?);
    certificate.set_version(2)?;
    certificate.set_subject_name(&name)?;
    certificate.set_issuer_name(&name)?;
    certificate.set_pubkey(&key)?;
    certificate.set_not_before(&*Asn1Time::from_unix(0)?)?;
    certificate.set_not_after(&*Asn1Time::days_from_now(1)?)?;
    let address = SubjectAlternativeName::new().ip("127.0.0.1").build(&certificate.x509v3_context(None, None))?;
    certificate.append_extension(address)?;
    certificate.sign(&key, MessageDigest::sha256())?;
    let certificate = certificate.build();

    let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls())?;
    acceptor.set_private_key(&key)?;
    acceptor.set_certificate(&certificate)?;
    broker.mock().apiversion(RDKafkaApiKey::ApiVersion, Some(0), Some(2))?;
    Ok((proxy::start(broker, Gate(acceptor.build())), String::from_utf8(certificate.to_pem()?)?))
}

fn sasl(broker: &EmbeddedBroker, mechanism: &str, password: &str) -> Cluster {
    let (address, certificate) = gate(broker).unwrap();
    let properties = [
        ("bootstrap.servers", &*address),
        ("security.protocol", "sasl_ssl"),
        ("ssl.ca.pem", &certificate),
        ("sasl.mechanism", mechanism),
        ("sasl.username", "ann"),
        ("sasl.password", password),
    ];
    cluster(broker, &properties)
}

/// A slow machine may not have got as far as the refusal in one probe's time.
fn refusal(cluster: &Cluster, expected: &str) -> String {
    let mut why = String::new();
    eventually(expected, || {
        why = cluster.probe(Duration::from_secs(1)).unwrap_err();
        why.contains(expected)
    });
    why
}

#[test]
fn events_flow_over_tls_with_a_password() {
    let broker = broker(1);
    let cluster = sasl(&broker, "PLAIN", "right-secret");
    send(&cluster, [event("k", 0)]);
    let mut lane = Lane::reading(&cluster, &[(0, 0)]);
    lane.until_assigned(1);
    lane.until_events(1);
}

#[test]
fn a_wrong_password_is_said_and_not_shown() {
    let why = refusal(&sasl(&broker(1), "PLAIN", "wrong-secret"), "wrong password");
    assert!(!why.contains("wrong-secret"), "{why}");
}

#[test]
fn this_build_speaks_scram() {
    for mechanism in ["SCRAM-SHA-256", "SCRAM-SHA-512"] {
        refusal(&sasl(&broker(1), mechanism, "secret"), "saw a SCRAM greeting");
    }
}

#[test]
fn a_certificate_that_the_system_does_not_trust_is_refused() {
    let broker = broker(1);
    let (address, _) = gate(&broker).unwrap();
    let cluster = cluster(&broker, &[("bootstrap.servers", &address), ("security.protocol", "ssl")]);
    refusal(&cluster, "certificate verify failed");
}
