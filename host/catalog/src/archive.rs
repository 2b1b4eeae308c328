//! The one file format of packages and bundles: a tar with a list of its files' digests, and a
//! minisign signature of that list. `tar`, `sha256sum -c` and `minisign` can check it without us.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Component, Path};

use host_core::disk::{self, Readers};
use host_core::{Digest, Fault, Size};

pub const SUMS_FILE: &str = "SHA256SUMS";
pub const SIGNATURE_FILE: &str = "SHA256SUMS.minisig";

const LARGEST: Size = Size::mebibytes(2047);

/// Contents by path, with `/` between the parts.
pub type Files = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Archive {
    pub files: Files,
    /// Of [`Self::sums`].
    pub signature: Option<String>,
}

impl Archive {
    /// Reads a whole archive, and checks that its files are exactly those of its list.
    pub fn read(what: &str, path: &Path) -> Result<Self, Fault> {
        let damaged = |why: String| {
            Fault::new(format!("{what} is damaged: {why}"), "copy it again from its source")
                .in_file(path)
        };
        let bytes = disk::read(what, path, LARGEST)?;
        let mut files = untar(&bytes)
            .map_err(|error| damaged(host_core::text::clip(&error.to_string(), 200).into()))?;
        let listed =
            files.remove(SUMS_FILE).ok_or_else(|| damaged(format!("it has no {SUMS_FILE}")))?;
        let signature =
            files.remove(SIGNATURE_FILE).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let archive = Self { files, signature };
        let (sums, listed) = (archive.sums(), String::from_utf8_lossy(&listed));
        if sums != listed {
            let differing =
                sums.lines().zip(listed.lines()).find(|(found, listed)| found != listed);
            let name = differing
                .and_then(|(found, _)| found.split_once("  "))
                .map_or("a file", |(_, name)| name);
            return Err(damaged(format!("{name} is not as {SUMS_FILE} lists it")));
        }
        Ok(archive)
    }

    /// What a signature covers, in the format of `sha256sum`.
    pub fn sums(&self) -> String {
        self.files.iter().map(|(name, bytes)| format!("{}  {name}\n", Digest::of(bytes))).collect()
    }

    /// The same files always give the same bytes: no time, owner or order of the disk goes in.
    pub fn write(&self, path: &Path) -> Result<(), Fault> {
        // Each of ours starts with the name of its first file.
        let mut start = [0; SUMS_FILE.len()];
        let is_ours =
            std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
                && start == SUMS_FILE.as_bytes();
        if path.metadata().is_ok_and(|found| found.len() > 0)
            && !is_ours
            && Self::read("the file", path).is_err()
        {
            return Err(Fault::new(
                format!("{} is another kind of file, and is left as it is", path.display()),
                "choose another name",
            ));
        }
        let write = || {
            let (mut builder, sums) = (tar::Builder::new(Vec::new()), self.sums());
            let own = [(SUMS_FILE, Some(&sums)), (SIGNATURE_FILE, self.signature.as_ref())];
            let own = own.into_iter().filter_map(|(name, text)| Some((name, text?.as_bytes())));
            for (name, bytes) in
                own.chain(self.files.iter().map(|(name, bytes)| (name.as_str(), bytes.as_slice())))
            {
                let mut header = tar::Header::new_gnu();
                header.set_size(bytes.len() as u64);
                header.set_mode(0o644);
                builder.append_data(&mut header, name, bytes)?;
            }
            disk::write_atomically(path, &builder.into_inner()?, Readers::Anyone)
        };
        write().map_err(|error| disk::unwritable(path, &error))
    }

    /// Writes the files, and any signature, into a new folder.
    pub fn unpack(&self, folder: &Path) -> Result<(), Fault> {
        let signature = self.signature.iter().map(|text| (SIGNATURE_FILE, text.as_bytes()));
        for (name, bytes) in self
            .files
            .iter()
            .map(|(name, bytes)| (name.as_str(), bytes.as_slice()))
            .chain(signature)
        {
            let path = folder.join(name);
            let written = disk::create_parent(&path)
                .and_then(|()| disk::write_atomically(&path, bytes, Readers::Anyone));
            written.map_err(|error| disk::unwritable(&path, &error))?;
        }
        Ok(())
    }
}

/// A relative path that stays inside its folder on every system, as an archive names it.
pub fn inner_name(path: &Path) -> Option<String> {
    let parts =
        path.components().filter(|part| *part != Component::CurDir).map(|part| match part {
            Component::Normal(part) => part
                .to_str()
                .filter(|part| !part.contains(|c: char| c.is_control() || c == '\\' || c == ':')),
            _ => None,
        });
    Some(parts.collect::<Option<Vec<_>>>()?.join("/")).filter(|name| !name.is_empty())
}

fn untar(bytes: &[u8]) -> io::Result<Files> {
    /// A tar ends in two empty blocks, which a reader would not miss.
    const END: [u8; 1024] = [0; 1024];

    if !bytes.ends_with(&END) || !bytes.len().is_multiple_of(512) {
        return Err(io::Error::other("it is cut short, or is not a tar file"));
    }
    let mut files = Files::new();
    for entry in tar::Archive::new(bytes).entries()? {
        let mut entry = entry?;
        let (path, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
        if kind.is_dir() {
            continue;
        }
        let name = inner_name(&path).filter(|name| kind.is_file() && !files.contains_key(name));
        let name = name.ok_or_else(|| {
            io::Error::other(format!("{path:?} is not a plain file, named once, inside it"))
        })?;
        entry.read_to_end(files.entry(name).or_default())?;
    }
    Ok(files)
}
