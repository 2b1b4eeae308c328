//! One thread serves the connection. It commits whatever has queued up as one transaction, so under
//! load many sessions share each write and each sync.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use host_core::{Durability, Size, StoreError, text};
use rusqlite::Connection;
use rusqlite::config::DbConfig;
use tokio::sync::oneshot;

use super::schema;
use crate::Failure;

/// How long to wait for another process's transaction.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// Bounds how long one transaction keeps other processes waiting.
const LARGEST_BATCH: usize = 1000;

/// The log is folded into the database at this many pages. A short one is quick for the next
/// process to read, which it must do before its first query.
const CHECKPOINT_PAGES: u32 = 256;

/// Tells the caller how its work went, once the transaction's fate is known.
type Report = Box<dyn FnOnce(Result<(), &str>)>;
type Work = Box<dyn FnOnce(Result<&Connection, &str>) -> Report + Send>;

struct Job {
    /// `None` for one that only reads.
    writes: Option<Durability>,
    work: Work,
}

struct Shared {
    /// With the level that it syncs at.
    connection: Mutex<(Connection, Option<Durability>)>,
    /// Jobs in the queue.
    pending: AtomicUsize,
}

#[derive(Clone)]
pub(crate) struct Database {
    jobs: Sender<Job>,
    shared: Arc<Shared>,
    path: PathBuf,
}

impl Database {
    /// `cache` is the memory that it may keep pages in, beside the system's own cache.
    pub(crate) fn open(path: &Path, migrations: &[&str], cache: Size) -> Result<Self, Failure> {
        path.parent().map_or(Ok(()), host_core::disk::create_private_folder)?;
        let connection = connect(path, migrations)?;
        connection.pragma_update(None, "cache_size", -i64::try_from(cache.0 >> 10)?)?;
        let connection = Mutex::new((connection, None));
        let shared = Arc::new(Shared { connection, pending: AtomicUsize::new(0) });
        let ((jobs, queue), served) = (mpsc::channel(), Arc::clone(&shared));
        std::thread::Builder::new().name("store".into()).spawn(move || serve(&served, &queue))?;
        Ok(Self { jobs, shared, path: path.to_owned() })
    }

    /// Writes the database as it is at one moment. It reads on a connection of its own, so writers go on.
    pub(crate) fn copy_to(&self, path: &Path) -> Result<(), Failure> {
        let folder = path.parent().unwrap_or(Path::new("."));
        let draft = tempfile::NamedTempFile::new_in(folder)?;
        Connection::open(&self.path)?
            .execute("VACUUM INTO ?", [draft.path().to_str().ok_or("its path is not UTF-8")?])?;
        Connection::open(draft.path())?.pragma_update(None, "journal_mode", "WAL")?;
        draft.as_file().sync_all()?;
        draft.persist_noclobber(path).map_err(|refusal| refusal.error)?;
        Ok(host_core::disk::sync_folder(folder)?)
    }

    /// Queues `work` at once. The future gives its result after the commit, and may be dropped.
    pub(crate) fn run<T: Send + 'static>(
        &self,
        doing: &'static str,
        writes: Option<Durability>,
        work: impl FnOnce(&Connection) -> Result<T, Failure> + Send + 'static,
    ) -> impl Future<Output = Result<T, StoreError>> {
        let (job, result) = self.job(doing, writes, work);
        self.queue(job);
        result
    }

    /// As [`Self::run`], for a writer that has nobody to share a commit with. Waking the thread costs
    /// as much as a write that is not synced, so it is made on this one unless that would mean waiting.
    pub(crate) fn write_alone(
        &self,
        doing: &'static str,
        work: impl FnOnce(&Connection) -> Result<(), Failure> + Send + 'static,
    ) -> impl Future<Output = Result<(), StoreError>> {
        let (job, result) = self.job(doing, Some(Durability::Written), work);
        if let Ok((connection, syncing)) = self.shared.connection.try_lock().as_deref_mut()
            && self.shared.pending.load(Ordering::SeqCst) == 0
            && begin_at_once(connection, job.writes, syncing).is_ok()
        {
            commit(connection, Ok(()), vec![job]);
        } else {
            self.queue(job);
        }
        result
    }

    fn queue(&self, job: Job) {
        self.shared.pending.fetch_add(1, Ordering::SeqCst);
        // If the thread is gone the job is dropped, which its result then says.
        drop(self.jobs.send(job));
    }

    fn job<T: Send + 'static>(
        &self,
        doing: &'static str,
        writes: Option<Durability>,
        work: impl FnOnce(&Connection) -> Result<T, Failure> + Send + 'static,
    ) -> (Job, impl Future<Output = Result<T, StoreError>>) {
        let (reply, replied) = oneshot::channel();
        let work: Work = Box::new(move |connection| {
            let result = connection
                .map_err(Failure::from)
                .and_then(|connection| atomically(connection, work));
            Box::new(move |committed| {
                let result = result.and_then(|value| Ok(committed.map(|()| value)?));
                // A caller that did not wait has no use for the result.
                drop(reply.send(result));
            })
        });
        let result = async move {
            let result =
                replied.await.unwrap_or_else(|_| Err("the store's thread has stopped".into()));
            result.map_err(|failure| explain(doing, &self.path, failure))
        };
        (Job { writes, work }, result)
    }
}

pub(crate) fn explain(doing: &str, path: &Path, failure: Failure) -> StoreError {
    // SQLite's own cause only repeats it, with a number.
    crate::explain(
        doing,
        path.display(),
        if failure.is::<StoreError>() { failure } else { failure.to_string().into() },
    )
}

fn connect(path: &Path, migrations: &[&str]) -> Result<Connection, Failure> {
    if !path.exists() {
        create(path)?;
    }
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.pragma_update(None, "wal_autocheckpoint", CHECKPOINT_PAGES)?;
    // On macOS a plain sync leaves data in the drive's cache.
    connection.pragma_update(None, "fullfsync", true)?;
    // A checkpoint syncs twice, which every short command would pay for as it exits.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    schema::migrate(&mut connection, migrations)?;
    Ok(connection)
}

/// Turning on the write-ahead log fails instead of waiting when two processes try at once, so a new
/// database is made under a lock, and appears whole. Its log files take its permissions.
fn create(path: &Path) -> Result<(), Failure> {
    // Not `host.lock`, which holds the pins where the state is kept beside the config.
    let lock = File::create(path.with_added_extension("lock"))?;
    lock.lock()?;
    if path.exists() {
        return Ok(());
    }
    let draft = path.with_added_extension("new");
    host_core::disk::write_atomically(&draft, b"", host_core::disk::Readers::Owner)?;
    Connection::open(&draft)?.pragma_update(None, "journal_mode", "WAL")?;
    // SQLite would apply the log of a deleted database to this one.
    for log in ["-wal", "-shm"].map(|ending| format!("{}{ending}", path.display())) {
        if Path::new(&log).exists() {
            std::fs::remove_file(log)?;
        }
    }
    std::fs::rename(&draft, path)?;
    Ok(path.parent().map_or(Ok(()), host_core::disk::sync_folder)?)
}

fn serve(shared: &Shared, queue: &Receiver<Job>) {
    while let Ok(first) = queue.recv() {
        let batch: Vec<_> =
            std::iter::once(first).chain(queue.try_iter()).take(LARGEST_BATCH).collect();
        let writes = batch.iter().filter_map(|job| job.writes).max();
        let (connection, syncing) =
            &mut *shared.connection.lock().unwrap_or_else(PoisonError::into_inner);
        shared.pending.fetch_sub(batch.len(), Ordering::SeqCst);
        commit(connection, begin(connection, writes, syncing), batch);
    }
}

/// Does the jobs in the transaction that has begun, and tells each how it went.
fn commit(connection: &Connection, begun: rusqlite::Result<()>, batch: Vec<Job>) {
    let mut state = begun.map_err(|error| text::with_causes(&error));
    let mut reports = Vec::with_capacity(batch.len());
    for job in batch {
        reports.push((job.work)(state.as_ref().map(|()| connection).map_err(String::as_str)));
        // A full disk can roll back the whole transaction, and not just one job's part.
        if state.is_ok() && connection.is_autocommit() {
            state = Err("the transaction was rolled back; the disk may be full".to_owned());
        }
    }
    state = state.and_then(|()| execute(connection, "COMMIT").map_err(|error| error.to_string()));
    if let (Err(cause), false) = (&mut state, connection.is_autocommit())
        && let Err(error) = execute(connection, "ROLLBACK")
    {
        *cause += &format!(", and rolling back failed: {error}");
    }
    reports.into_iter().for_each(|report| report(state.as_ref().copied().map_err(String::as_str)));
}

/// Fails if another process is writing.
fn begin_at_once(
    connection: &Connection,
    writes: Option<Durability>,
    syncing: &mut Option<Durability>,
) -> rusqlite::Result<()> {
    connection.busy_timeout(Duration::ZERO)?;
    let begun = begin(connection, writes, syncing);
    connection.busy_timeout(BUSY_TIMEOUT).and(begun)
}

fn begin(
    connection: &Connection,
    writes: Option<Durability>,
    syncing: &mut Option<Durability>,
) -> rusqlite::Result<()> {
    let Some(durability) = writes else {
        return execute(connection, "BEGIN");
    };
    if *syncing != writes {
        let level = if durability == Durability::Synced { "FULL" } else { "NORMAL" };
        connection.pragma_update(None, "synchronous", level)?;
        *syncing = writes;
    }
    execute(connection, "BEGIN IMMEDIATE")
}

/// Undoes one job's changes if it fails, and leaves the rest of the batch alone.
fn atomically<T>(
    connection: &Connection,
    work: impl FnOnce(&Connection) -> Result<T, Failure>,
) -> Result<T, Failure> {
    execute(connection, "SAVEPOINT job")?;
    let result = work(connection);
    if connection.is_autocommit() {
        return result;
    }
    if result.is_err() {
        execute(connection, "ROLLBACK TO job")?;
    }
    execute(connection, "RELEASE job")?;
    result
}

fn execute(connection: &Connection, statement: &str) -> rusqlite::Result<()> {
    connection.prepare_cached(statement)?.execute([]).map(drop)
}
