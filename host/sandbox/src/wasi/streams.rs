//! The only streams are the standard three: stdin is at its end, and the others are logged.

use wasmtime::{Result, component::Resource};
use wasmtime_wasi::p2::{
    DynInputStream, DynOutputStream, DynPollable, StreamError, StreamResult,
    bindings::{
        cli::{stderr, stdin, stdout},
        sync::io::streams,
    },
};

use super::poll::pollable;
use crate::{Host, logs::Stream};

type Input = Resource<DynInputStream>;
type Output = Resource<DynOutputStream>;

/// How much a guest is told that it may write at once.
const PERMIT: u64 = 64 << 10;

impl stdin::Host for Host {
    fn get_stdin(&mut self) -> Result<Input> {
        Ok(Resource::new_own(0))
    }
}

impl stdout::Host for Host {
    fn get_stdout(&mut self) -> Result<Output> {
        Ok(Resource::new_own(Stream::Stdout as u32))
    }
}

impl stderr::Host for Host {
    fn get_stderr(&mut self) -> Result<Output> {
        Ok(Resource::new_own(Stream::Stderr as u32))
    }
}

impl streams::Host for Host {
    fn convert_stream_error(&mut self, _: StreamError) -> Result<streams::StreamError> {
        Ok(streams::StreamError::Closed)
    }
}

impl streams::HostOutputStream for Host {
    fn check_write(&mut self, _: Output) -> StreamResult<u64> {
        Ok(PERMIT)
    }

    fn write(&mut self, output: Output, bytes: Vec<u8>) -> StreamResult<()> {
        let stream = if output.rep() == Stream::Stderr as u32 { Stream::Stderr } else { Stream::Stdout };
        self.logs.write(&self.scope, stream, &bytes);
        Ok(())
    }

    fn blocking_write_and_flush(&mut self, output: Output, bytes: Vec<u8>) -> StreamResult<()> {
        self.write(output, bytes)
    }

    fn write_zeroes(&mut self, _: Output, _: u64) -> StreamResult<()> {
        Ok(())
    }

    fn blocking_write_zeroes_and_flush(&mut self, _: Output, _: u64) -> StreamResult<()> {
        Ok(())
    }

    fn flush(&mut self, _: Output) -> StreamResult<()> {
        Ok(())
    }

    fn blocking_flush(&mut self, _: Output) -> StreamResult<()> {
        Ok(())
    }

    fn splice(&mut self, _: Output, _: Input, _: u64) -> StreamResult<u64> {
        Err(StreamError::Closed)
    }

    fn blocking_splice(&mut self, _: Output, _: Input, _: u64) -> StreamResult<u64> {
        Err(StreamError::Closed)
    }

    fn subscribe(&mut self, _: Output) -> Result<Resource<DynPollable>> {
        Ok(pollable(true))
    }

    fn drop(&mut self, _: Output) -> Result<()> {
        Ok(())
    }
}

impl streams::HostInputStream for Host {
    fn read(&mut self, _: Input, _: u64) -> StreamResult<Vec<u8>> {
        Err(StreamError::Closed)
    }

    fn blocking_read(&mut self, _: Input, _: u64) -> StreamResult<Vec<u8>> {
        Err(StreamError::Closed)
    }

    fn skip(&mut self, _: Input, _: u64) -> StreamResult<u64> {
        Err(StreamError::Closed)
    }

    fn blocking_skip(&mut self, _: Input, _: u64) -> StreamResult<u64> {
        Err(StreamError::Closed)
    }

    fn subscribe(&mut self, _: Input) -> Result<Resource<DynPollable>> {
        Ok(pollable(true))
    }

    fn drop(&mut self, _: Input) -> Result<()> {
        Ok(())
    }
}
