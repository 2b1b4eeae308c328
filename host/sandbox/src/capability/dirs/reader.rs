//! Reads a file on the call's own thread. Wasmtime's stream would change thread for every 64 KiB.

use std::fs::File;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use wasmtime::component::{LinkerInstance, Resource};
use wasmtime_wasi::filesystem::Descriptor;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;
use wasmtime_wasi::p2::{DynInputStream, InputStream, Pollable, StreamError, StreamResult};

use crate::instance::State;

/// Small enough to stay in the processor's cache on its way to the guest.
const LARGEST_READ: usize = 64 << 10;

struct Reader {
    file: Arc<File>,
    position: u64,
}

pub(super) fn link(types: &mut LinkerInstance<'_, State>) -> wasmtime::Result<()> {
    types.func_wrap(
        "[method]descriptor.read-via-stream",
        |mut store, (file, position): (Resource<Descriptor>, u64)| {
            let table = &mut store.data_mut().table;
            let Descriptor::File(file) = table.get(&file)? else {
                return Ok((Err(ErrorCode::IsDirectory),));
            };
            let reader: DynInputStream =
                Box::new(Reader { file: Arc::clone(&file.file), position });
            Ok((Ok(table.push(reader)?),))
        },
    )
}

/// Into the room that `bytes` has.
#[cfg(unix)]
fn read_at(file: &File, bytes: &mut Vec<u8>, position: u64) -> io::Result<usize> {
    Ok(rustix::io::retry_on_intr(|| {
        rustix::io::pread(file, rustix::buffer::spare_capacity(bytes), position)
    })?)
}

#[cfg(not(unix))]
fn read_at(mut file: &File, bytes: &mut Vec<u8>, position: u64) -> io::Result<usize> {
    io::Seek::seek(&mut file, io::SeekFrom::Start(position))?;
    io::Read::read_to_end(&mut io::Read::take(file, bytes.capacity() as u64), bytes)
}

#[async_trait::async_trait]
impl InputStream for Reader {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        let size = size.min(LARGEST_READ);
        if size == 0 {
            return Ok(Bytes::new());
        }
        let mut bytes = Vec::with_capacity(size);
        let read = read_at(&self.file, &mut bytes, self.position);
        match read.map_err(|error| StreamError::LastOperationFailed(error.into()))? {
            0 => return Err(StreamError::Closed),
            length => self.position += length as u64,
        }
        Ok(bytes.into())
    }
}

#[async_trait::async_trait]
impl Pollable for Reader {
    async fn ready(&mut self) {}
}
