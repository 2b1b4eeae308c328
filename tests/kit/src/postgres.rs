use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::Running;

/// PostgreSQL will not run as root.
const NOBODY: u32 = 65534;

/// A real server on loopback. Its superuser is `admin`, and every role's password is [`Self::PASSWORD`].
pub struct Postgres {
    folder: TempDir,
    port: u16,
    options: String,
}

impl Postgres {
    pub const PASSWORD: &str = "pg-hunter2";

    /// With `identity`, a certificate and its key in PEM, it offers TLS.
    pub fn start(identity: Option<&str>) -> Self {
        let tls = "-c ssl=on -c ssl_cert_file=../identity.pem -c ssl_key_file=../identity.pem";
        Self::with(identity, &format!("-F {}", identity.map_or("", |_| tls)))
    }

    /// With every setting at its default, so that it syncs.
    pub fn durable() -> Self {
        Self::with(None, "")
    }

    fn with(identity: Option<&str>, options: &str) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self {
            folder: tempfile::tempdir().unwrap(),
            port,
            options: format!("-p {port} -h 127.0.0.1 -k '' {options}"),
        };
        let (password, pem) =
            (server.folder.path().join("password"), server.folder.path().join("identity.pem"));
        fs::write(&password, Self::PASSWORD).unwrap();
        fs::write(&pem, identity.unwrap_or_default()).unwrap();
        fs::set_permissions(&pem, PermissionsExt::from_mode(0o600)).unwrap();
        for path in [server.folder.path(), &password, &pem].into_iter().filter(|_| is_root()) {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        server.run(
            "initdb",
            &[
                "--no-sync",
                "--encoding=UTF8",
                "--locale=C",
                "--username=admin",
                "--auth=scram-sha-256",
                "--pwfile=password",
                "data",
            ],
        );
        server.restart();
        server
    }

    /// Stops at once, with nothing written out.
    pub fn crash(&self) {
        self.run("pg_ctl", &["stop", "--mode=immediate", "--pgdata=data"]);
    }

    pub fn restart(&self) {
        self.run(
            "pg_ctl",
            &["start", "--wait", "--pgdata=data", "--log=log", "--options", &self.options],
        );
    }

    /// Of all of its processes, those that have ended too.
    pub fn cpu(&self) -> std::time::Duration {
        let first = fs::read_to_string(self.folder.path().join("data/postmaster.pid")).unwrap();
        let first = first.lines().next().unwrap();
        let stats = fs::read_dir("/proc")
            .unwrap()
            .filter_map(|process| fs::read_to_string(process.ok()?.path().join("stat")).ok());
        let ticks = stats.filter_map(|stat| {
            let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
            (stat.split(' ').next() == Some(first) || fields[1] == first).then(|| {
                fields[11..15].iter().map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>()
            })
        });
        std::time::Duration::from_millis(ticks.sum::<u64>() * 10)
    }

    pub fn url(&self, user: &str) -> String {
        format!("postgres://{user}@127.0.0.1:{}/postgres", self.port)
    }

    /// Runs statements as the superuser, and gives what they print.
    pub fn admin(&self, statements: &str) -> String {
        self.run(
            "psql",
            &[
                "--no-psqlrc",
                "--tuples-only",
                "--no-align",
                "--command",
                statements,
                &self.url("admin"),
            ],
        )
        .trim()
        .to_owned()
    }

    fn run(&self, program: &str, arguments: &[&str]) -> String {
        let versions = fs::read_dir("/usr/lib/postgresql")
            .into_iter()
            .flatten()
            .map(|version| version.unwrap().path().join("bin").join(program));
        let mut command = Command::new(
            versions.filter(|path| path.exists()).max().unwrap_or(PathBuf::from(program)),
        );
        command
            .args(arguments)
            .current_dir(self.folder.path())
            .env("PGPASSWORD", Self::PASSWORD)
            .env("HOME", self.folder.path());
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        Running::start(&mut command).finish().exits(0).stdout
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if self.folder.path().join("data/postmaster.pid").exists() {
            self.crash();
        }
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
