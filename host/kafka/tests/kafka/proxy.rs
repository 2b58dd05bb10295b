//! A proxy before the broker, for what the mock cannot do by itself: damaged batches, markers, times, TLS and SASL.

use std::{
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use onceward_kafka::EmbeddedBroker;

pub const FETCH: i16 = 1;
const LIST_OFFSETS: i16 = 2;

pub trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

/// The hooks are given a request's API key, and frames without their length.
pub trait Hooks: Send + Sync + 'static {
    fn accept(&self, client: TcpStream) -> io::Result<Box<dyn Stream>> {
        Ok(Box::new(client))
    }

    /// An answer in the broker's stead.
    fn answer(&self, _api: i16, _request: &[u8]) -> Option<Vec<u8>> {
        None
    }

    fn rewrite(&self, _api: i16, _response: &mut Vec<u8>) {}
}

/// Returns its address.
pub fn start(broker: &EmbeddedBroker, hooks: impl Hooks) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, upstream, hooks) = (listener.local_addr().unwrap(), broker.address(), Arc::new(hooks));
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (upstream, hooks) = (upstream.clone(), hooks.clone());
            thread::spawn(move || serve(client, &upstream, address.port(), &*hooks));
        }
    });
    address.to_string()
}

fn serve(client: TcpStream, upstream: &str, port: u16, hooks: &impl Hooks) -> io::Result<()> {
    let mut broker = TcpStream::connect(upstream)?;
    let advertised = |port: u16| [b"127.0.0.1".as_slice(), &i32::from(port).to_be_bytes()].concat();
    let (theirs, ours) = (advertised(broker.peer_addr()?.port()), advertised(port));
    let mut client = hooks.accept(client)?;
    loop {
        let request = read_frame(&mut client)?;
        let api = i16::from_be_bytes([request[0], request[1]]);
        let mut response = match hooks.answer(api, &request) {
            Some(answer) => answer,
            None => write_frame(&mut broker, &request).and_then(|()| read_frame(&mut broker))?,
        };
        if let Some(at) = find(&response, &theirs) {
            response[at..at + ours.len()].copy_from_slice(&ours);
        }
        hooks.rewrite(api, &mut response);
        write_frame(&mut client, &response)?;
    }
}

fn read_frame(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    from.read_exact(&mut frame).map(|()| frame)
}

fn write_frame(to: &mut impl Write, frame: &[u8]) -> io::Result<()> {
    to.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat())
}

pub fn find(bytes: &[u8], wanted: &[u8]) -> Option<usize> {
    bytes.windows(wanted.len()).position(|window| window == wanted)
}

/// Edits the record batch that holds these bytes, uncompressed, in every fetch.
pub struct EditBatch(pub &'static [u8], pub fn(&mut Batch));

/// From its base offset to its end, as in Kafka's message format 2.
pub struct Batch<'a>(pub &'a mut [u8]);

impl Batch<'_> {
    pub fn attributes(&mut self) -> &mut u8 {
        &mut self.0[22]
    }

    pub fn mend_checksum(&mut self) {
        let checksum = crc32c(&self.0[21..]);
        self.0[17..21].copy_from_slice(&checksum.to_be_bytes());
    }
}

impl Hooks for EditBatch {
    fn rewrite(&self, api: i16, response: &mut Vec<u8>) {
        let Some(inside) = find(response, self.0).filter(|_| api == FETCH) else { return };
        let number = |at: usize| u32::from_be_bytes(response[at..at + 4].try_into().unwrap());
        // A batch starts where its magic byte, length and checksum all agree.
        let batch = (0..inside.saturating_sub(60)).rev().find_map(|start| {
            let end = start + 12 + number(start + 8) as usize;
            (response[start + 16] == 2 && crc32c(response.get(start + 21..end)?) == number(start + 17))
                .then_some(start..end)
        });
        self.1(&mut Batch(&mut response[batch.unwrap()]));
    }
}

/// Gives the mock's transaction markers the checksum that it leaves out.
pub struct MendMarkers;

impl Hooks for MendMarkers {
    fn rewrite(&self, api: i16, response: &mut Vec<u8>) {
        // The magic byte, a checksum of zero, and the attributes of a control batch.
        if let Some(magic) = find(response, &[2, 0, 0, 0, 0, 0, 0x30]).filter(|_| api == FETCH) {
            Batch(&mut response[magic - 16..][..78]).mend_checksum();
        }
    }
}

/// Gives this offset where the mock, which knows no times, answers that there is no such offset.
pub struct OffsetByTime(pub i64);

impl Hooks for OffsetByTime {
    fn rewrite(&self, api: i16, response: &mut Vec<u8>) {
        // A timestamp and an offset, both -1.
        if let Some(at) = find(response, &[0xff; 16]).filter(|_| api == LIST_OFFSETS) {
            response[at + 8..][..8].copy_from_slice(&self.0.to_be_bytes());
        }
    }
}

fn crc32c(bytes: &[u8]) -> u32 {
    let step = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0x82F6_3B78);
    !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), step))
}
