//! What every store must do. Each test runs on both.

use std::sync::Arc;

use futures::future::join_all;
use host_core::{
    Act, AuditRecord, Digest, Durability, Ending, Event, EventKind, EventPath, FORMAT_VERSION,
    Indexed, Json, Outcome, Passage, SessionFilter, SessionId, Size, Source, Start, Status, Store,
    StoreError, Subject, UserName,
};
use host_net::postgres::Server;
use host_testkit::Postgres;
use jiff::Timestamp;
use serde_json::json;

use crate::{PostgresStore, SqliteStore};

enum Place {
    Sqlite(tempfile::TempDir),
    Postgres(Postgres),
}

impl Place {
    /// As another process would have it.
    async fn try_open(&self) -> Result<Arc<dyn Store>, StoreError> {
        Ok(match self {
            Self::Sqlite(folder) => {
                let folder = folder.path().to_owned();
                Arc::new(
                    tokio::task::spawn_blocking(move || SqliteStore::open(&folder))
                        .await
                        .unwrap()?,
                )
            }
            Self::Postgres(postgres) => {
                let password = Some(host_core::Secret::new(Postgres::PASSWORD));
                Arc::new(
                    PostgresStore::open(
                        Server::new(
                            &postgres.url("admin"),
                            password,
                            None,
                            &Default::default(),
                            &Source::new("", ""),
                        )
                        .unwrap(),
                    )
                    .await?,
                )
            }
        })
    }

    async fn open(&self) -> Arc<dyn Store> {
        self.try_open().await.unwrap()
    }

    /// Runs the statement for its database, and gives the number that it selects, if any.
    fn tamper(&self, in_sqlite: &str, in_postgres: &str) -> Option<i64> {
        match self {
            Self::Sqlite(folder) => rusqlite::Connection::open(SqliteStore::file(folder.path()))
                .unwrap()
                .query_one(in_sqlite, [], |row| row.get(0))
                .ok(),
            Self::Postgres(postgres) => postgres
                .admin(&format!("SET search_path = agent_host; {in_postgres}"))
                .lines()
                .last()?
                .parse()
                .ok(),
        }
    }

    fn count(&self, table: &str) -> Option<i64> {
        let count = format!("SELECT count(*) FROM {table}");
        self.tamper(&count, &count)
    }

    fn end_every_lease(&self) {
        match self {
            Self::Sqlite(folder) => std::fs::remove_dir_all(folder.path().join("owners")).unwrap(),
            Self::Postgres(_) => _ = self.tamper("", "DELETE FROM nodes"),
        }
    }
}

macro_rules! on_both {
    ($($test:ident),+) => {
        mod sqlite {
            $(#[tokio::test] async fn $test() { super::$test(&super::Place::Sqlite(tempfile::tempdir().unwrap())).await })+
        }
        mod postgres {
            $(#[tokio::test] async fn $test() { super::$test(&super::Place::Postgres(super::Postgres::start(None))).await })+
        }
    };
}

on_both!(
    events_come_back_whole_and_a_large_value_is_stored_once,
    an_append_out_of_turn_is_refused,
    a_session_has_one_owner_at_a_time,
    a_former_owner_can_add_nothing,
    a_newer_store_is_refused,
    many_can_create_the_store_at_once,
    sessions_are_listed_and_pruned_with_the_values_that_only_they_hold,
    entries_keep_any_key_and_their_quota_under_a_race,
    racing_reservations_stay_within_the_limit,
    an_index_finds_by_rare_terms_and_by_vector_and_forgets_what_is_replaced
);

fn id(name: &str) -> SessionId {
    name.parse().unwrap()
}

fn at(session: &str, sequence: u64, path: EventPath, kind: EventKind) -> Event {
    Event {
        version: FORMAT_VERSION,
        session: id(session),
        sequence,
        time: Timestamp::from_second(1_700_000_000).unwrap(),
        path,
        kind,
    }
}

fn result(value: &str) -> EventKind {
    EventKind::Finished { outcome: Outcome::Value(Json::from(json!(value))), requests: Vec::new() }
}

fn event(sequence: u64, value: &str) -> Event {
    at("s", sequence, EventPath::root().step(1).call(0), result(value))
}

async fn events_come_back_whole_and_a_large_value_is_stored_once(place: &Place) {
    let store = place.open().await;
    let (journal, _) = store.claim(&id("s")).await.unwrap();
    let large = "日志\0".repeat(10_000);
    let events = vec![event(0, "small\0"), event(1, &large), event(2, &large)];
    for event in events.clone() {
        journal.append([event].into(), Durability::Written).await.unwrap();
    }

    assert_eq!(place.open().await.events(&id("s"), 0).await.unwrap(), events);
    assert_eq!(store.events(&id("s"), 2).await.unwrap(), events[2..]);
    assert_eq!(place.count("blobs"), Some(1));
}

async fn an_append_out_of_turn_is_refused(place: &Place) {
    let store = place.open().await;
    let (journal, _) = store.claim(&id("s")).await.unwrap();
    journal.append([event(0, "a")].into(), Durability::Synced).await.unwrap();

    for sequence in [0, 2] {
        let appended = journal.append([event(sequence, "b")].into(), Durability::Written).await;
        assert!(matches!(appended, Err(StoreError::Lost(_))), "{appended:?}");
    }
    assert_eq!(store.events(&id("s"), 0).await.unwrap(), [event(0, "a")]);
}

async fn a_session_has_one_owner_at_a_time(place: &Place) {
    let (store, other) = (place.open().await, place.open().await);
    let (journal, _) = store.claim(&id("s")).await.unwrap();
    assert!(matches!(store.claim(&id("s")).await, Err(StoreError::Owned(_))));
    assert!(matches!(other.claim(&id("s")).await, Err(StoreError::Owned(_))));

    drop(journal);
    drop(store.claim(&id("s")).await.unwrap());
    store.flush().await.unwrap();
    assert_eq!(place.count("sessions"), Some(0));
    assert!(other.claim(&id("s")).await.is_ok());
}

async fn a_former_owner_can_add_nothing(place: &Place) {
    let store = place.open().await;
    let (former, _) = store.claim(&id("s")).await.unwrap();
    place.end_every_lease();
    let other = place.open().await;
    let (current, _) = other.claim(&id("s")).await.unwrap();

    assert!(matches!(
        former.append([event(0, "a")].into(), Durability::Written).await,
        Err(StoreError::Lost(_))
    ));
    drop(former);
    store.flush().await.unwrap();
    current.append([event(0, "b")].into(), Durability::Written).await.unwrap();
}

async fn a_newer_store_is_refused(place: &Place) {
    place.open().await;
    place.tamper("PRAGMA user_version = 99", "UPDATE format SET version = 99");

    let refusal = place.try_open().await.err().unwrap();
    assert!(matches!(refusal, StoreError::TooNew { found: 99, .. }), "{refusal}");
}

async fn many_can_create_the_store_at_once(place: &Place) {
    join_all((0..16).map(|_| place.open())).await;

    assert_eq!(place.count("sessions"), Some(0));
}

async fn sessions_are_listed_and_pruned_with_the_values_that_only_they_hold(place: &Place) {
    let store = place.open().await;
    for (name, status) in [("ended", Status::Done), ("waits", Status::Waiting)] {
        let (user, subject, runs_on) =
            (name.parse().unwrap(), Subject::Agent("a".into()), name.parse().ok());
        let start = Start {
            user,
            subject,
            runs_on,
            set_up: None,
            nonce: String::new(),
            config: None,
            config_digest: Digest::of(""),
            release: String::new(),
            workspace: None,
        };
        let queued = EventKind::Queued { queue: "q".into(), receipt: None, needs: Json::null() };
        let (shared, own) = (result(&"both".repeat(200)), result(&name.repeat(200)));
        let kinds = [
            EventKind::Started(start),
            EventKind::Input { text: "a\0b".into() },
            queued,
            shared,
            own,
            EventKind::Stopped(Ending::without_answer(status, "")),
        ];
        let events =
            (0..).zip(kinds).map(|(sequence, kind)| at(name, sequence, EventPath::root(), kind));
        store
            .claim(&id(name))
            .await
            .unwrap()
            .0
            .append(events.collect(), Durability::Written)
            .await
            .unwrap();
    }
    store.audit(AuditRecord::now(UserName::host(), Act::Braked { what: "all".into() }));
    store.flush().await.unwrap();
    let list = async |filter| {
        store
            .sessions(filter)
            .await
            .unwrap()
            .iter()
            .map(|one| format!("{} {} {}", one.session, one.status, one.title))
            .collect::<Vec<_>>()
    };
    let all =
        || SessionFilter { queue: Some("q".into()), is_unowned: true, ..SessionFilter::latest(9) };

    assert_eq!(
        list(SessionFilter { release: "ended".parse().ok(), ..all() }).await,
        ["ended done a b"]
    );
    assert_eq!(store.audited(Timestamp::MIN..Timestamp::MAX, 9).await.unwrap().len(), 1);
    let held = store.claim(&id("ended")).await.unwrap();
    assert_eq!((list(all()).await.len(), store.prune(Timestamp::now()).await.unwrap()), (1, 0));
    drop(held);
    store.flush().await.unwrap();
    place.tamper("SELECT 0", "UPDATE blobs SET used = now() - interval '1 hour'");

    assert_eq!(store.prune(Timestamp::now()).await.unwrap(), 1);
    assert_eq!(list(all()).await, ["waits waiting a b"]);
    assert_eq!(store.events(&id("waits"), 0).await.unwrap().len(), 6);
    assert_eq!(["blobs", "events", "audit"].map(|table| place.count(table)), [2, 6, 0].map(Some));
}

async fn entries_keep_any_key_and_their_quota_under_a_race(place: &Place) {
    let stores = [place.open().await, place.open().await];
    let long: String = (0..100).map(|number| Digest::of([number]).to_string()).collect();
    let keys = ["", "%", "B", "a\0b", "a_", &long, "键"];
    for key in keys {
        assert!(stores[0].put("any", key, Some(key.into()), Size::mebibytes(1)).await.unwrap());
    }
    let mut sorted = keys.map(|key| (key.to_owned(), Vec::from(key)));
    sorted.sort();
    assert_eq!(stores[1].entries("any").await.unwrap(), sorted);
    assert_eq!(stores[1].keys("any", "a_").await.unwrap(), ["a_"]);
    assert_eq!(stores[1].get("any", &long).await.unwrap(), Some(long.into()));

    let put = async |number: usize| {
        stores[number % 2]
            .put("small", &format!("{number:02}"), Some(vec![0; 66]), Size(500))
            .await
            .unwrap()
    };
    assert_eq!(join_all((0..20).map(put)).await.into_iter().filter(|fits| *fits).count(), 5);
    let first = stores[0].keys("small", "").await.unwrap().remove(0);
    assert!(stores[0].put("small", &first, None, Size(500)).await.unwrap() && put(99).await);
}

async fn racing_reservations_stay_within_the_limit(place: &Place) {
    let (stores, user) = ([place.open().await, place.open().await], UserName::host());
    let reserve =
        async |number: usize| stores[number % 2].reserve(&user, 7, 40..=100, 1050).await.unwrap();

    assert_eq!(join_all((0..40).map(reserve)).await.into_iter().flatten().sum::<u64>(), 1050);
    stores[0].charge(&user, 7, -39).await.unwrap();
    assert_eq!(reserve(0).await, None);
    stores[0].charge(&user, 7, -1).await.unwrap();
    assert_eq!(reserve(0).await, Some(40));
}

async fn an_index_finds_by_rare_terms_and_by_vector_and_forgets_what_is_replaced(place: &Place) {
    let store = place.open().await;
    let (index, other) = (store.index("one").await.unwrap(), store.index("other").await.unwrap());
    let put = async |path: &str, terms: &str, vector: [f32; 2]| {
        let passage = Passage {
            place: "1".into(),
            text: terms.into(),
            terms: terms.into(),
            vector: vector.into(),
        };
        index
            .put(
                Indexed {
                    path: path.into(),
                    stamp: "s".into(),
                    embedder: "e".into(),
                    skipped: None,
                },
                vec![passage],
            )
            .await
            .unwrap();
    };
    let find = async |terms: &str| {
        index
            .by_terms(terms.split(' ').map(Into::into).collect(), 1)
            .await
            .unwrap()
            .pop()
            .map(|hit| hit.path)
    };
    for number in 0..9 {
        put(&number.to_string(), "order order order", [1.0, 0.0]).await;
    }
    put("rare", "Refunds 退款 款", [0.1, 1.0]).await;

    for terms in ["order refund", "退款", "退"] {
        assert_eq!(find(terms).await.as_deref(), Some("rare"), "{terms}");
    }
    assert_eq!(index.by_vector("e", vec![0.0, 1.0], 1).await.unwrap()[0].path, "rare");
    assert_eq!(other.documents().await.unwrap(), []);
    put("rare", "shipping", [1.0, 0.0]).await;
    assert_eq!(find("refund").await, None);
    index.remove("rare").await.unwrap();
    assert_eq!(find("shipping").await, None);
}
