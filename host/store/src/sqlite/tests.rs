use host_core::{EventKind, EventPath, Json, Outcome};
use serde_json::json;

use super::*;

fn session() -> SessionId {
    "s".parse().unwrap()
}

fn event(sequence: u64, value: &str) -> Event {
    let outcome = Outcome::Value(Json::from(json!(value)));
    Event {
        version: FORMAT_VERSION,
        session: session(),
        sequence,
        time: Timestamp::from_second(1_800_000_000).unwrap(),
        path: EventPath::root().step(1).call(0),
        kind: EventKind::Finished { outcome, requests: Vec::new() },
    }
}

fn inspect(folder: &Path) -> Connection {
    Connection::open(folder.join("host.db")).unwrap()
}

#[tokio::test]
async fn events_come_back_whole_and_a_large_value_is_stored_once() {
    let folder = tempfile::tempdir().unwrap();
    let store = SqliteStore::open(folder.path()).unwrap();
    let (journal, _) = store.claim(&session()).await.unwrap();
    let large = "日志".repeat(10_000);
    let events = vec![event(0, "small"), event(1, &large), event(2, &large)];
    for event in events.clone() {
        journal.append([event].into(), Durability::Written).await.unwrap();
    }

    assert_eq!(
        SqliteStore::open(folder.path()).unwrap().events(&session(), 0).await.unwrap(),
        events
    );
    let blobs =
        inspect(folder.path()).query_one("SELECT count(*) FROM blobs", [], |row| row.get(0));
    assert_eq!(blobs, Ok(1));
}

#[tokio::test]
async fn an_append_out_of_turn_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let store = SqliteStore::open(folder.path()).unwrap();
    let (journal, _) = store.claim(&session()).await.unwrap();
    journal.append([event(0, "a")].into(), Durability::Synced).await.unwrap();

    for sequence in [0, 2] {
        let appended = journal.append([event(sequence, "b")].into(), Durability::Written).await;
        assert!(matches!(appended, Err(StoreError::Lost(_))), "{appended:?}");
    }
    assert_eq!(store.events(&session(), 0).await.unwrap(), [event(0, "a")]);
}

#[tokio::test]
async fn a_session_has_one_owner_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let [store, other] = [(); 2].map(|()| SqliteStore::open(folder.path()).unwrap());
    let (journal, _) = store.claim(&session()).await.unwrap();

    assert!(matches!(store.claim(&session()).await, Err(StoreError::Owned(_))));
    assert!(matches!(other.claim(&session()).await, Err(StoreError::Owned(_))));
    drop(journal);
    store.flush().await.unwrap();
    assert!(other.claim(&session()).await.is_ok());
}

#[tokio::test]
async fn a_former_owner_can_add_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let [store, other] = [(); 2].map(|()| SqliteStore::open(folder.path()).unwrap());
    let (former, _) = store.claim(&session()).await.unwrap();
    std::fs::remove_dir_all(folder.path().join("owners")).unwrap();
    let (current, _) = other.claim(&session()).await.unwrap();

    assert!(matches!(
        former.append([event(0, "a")].into(), Durability::Written).await,
        Err(StoreError::Lost(_))
    ));
    current.append([event(0, "b")].into(), Durability::Written).await.unwrap();
}

#[test]
fn a_newer_store_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    SqliteStore::open(folder.path()).unwrap();
    inspect(folder.path()).pragma_update(None, "user_version", 99).unwrap();

    let refusal = SqliteStore::open(folder.path()).err().unwrap();
    assert!(matches!(refusal, StoreError::TooNew { found: 99, .. }), "{refusal}");
}

#[test]
fn many_processes_can_create_the_store_at_once() {
    let folder = tempfile::tempdir().unwrap();
    std::thread::scope(|scope| {
        let opening: Vec<_> =
            (0..16).map(|_| scope.spawn(|| SqliteStore::open(folder.path()).map(drop))).collect();
        opening.into_iter().for_each(|opened| opened.join().unwrap().unwrap());
    });
}
