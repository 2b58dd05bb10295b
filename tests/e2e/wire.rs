//! Kafka's bytes, for the tests that play a broker or stand between one and its host.

use std::io::{self, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;

/// Starts a server that treats each connection so, on a thread of its own.
pub fn serve(talk: impl Fn(TcpStream) -> io::Result<()> + Clone + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let talk = talk.clone();
            thread::spawn(move || talk(client));
        }
    });
    address
}

/// The next request, without its length.
pub fn read_frame(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    client.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    client.read_exact(&mut frame).map(|()| frame)
}

pub fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes()[..], body].concat()
}

/// How a broker on loopback gives its address.
pub fn advertised(address: SocketAddr) -> Vec<u8> {
    [&b"127.0.0.1"[..], &i32::from(address.port()).to_be_bytes()].concat()
}

/// Overwrites each `old` with `new`, which differs from it and is as long.
pub fn overwrite(bytes: &mut [u8], old: &[u8], new: &[u8]) {
    while let Some(at) = bytes.windows(old.len()).position(|window| window == old) {
        bytes[at..at + old.len()].copy_from_slice(new);
    }
}
