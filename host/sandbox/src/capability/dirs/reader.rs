//! Reads a file on the call's own thread. Wasmtime's stream would change thread for every 64 KiB.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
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

#[async_trait::async_trait]
impl InputStream for Reader {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        let (mut file, size) = (&*self.file, size.min(LARGEST_READ));
        let mut bytes = Vec::with_capacity(size);
        let read = file
            .seek(SeekFrom::Start(self.position))
            .and_then(|_| file.take(size as u64).read_to_end(&mut bytes));
        match read.map_err(|error| StreamError::LastOperationFailed(error.into()))? {
            0 if size > 0 => return Err(StreamError::Closed),
            length => self.position += length as u64,
        }
        Ok(bytes.into())
    }
}

#[async_trait::async_trait]
impl Pollable for Reader {
    async fn ready(&mut self) {}
}
