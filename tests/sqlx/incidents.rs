//! An axum service on sqlx and a real PostgreSQL, with no span on the pool or on a statement.
//! Each incident runs in a process of its own, so that it has the global recorder to itself.

use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{MatchedPath, Path, State};
use axum::http::Request;
use axum::{Router, routing::get};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Connection, PgConnection, PgPool};
use tempfile::{NamedTempFile, TempDir};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tower::ServiceExt;
use tracing::{info, instrument};
use tracing_latency::tower::RequestLayer;
use tracing_latency::{Change, FindingKind as Kind, Recorder, Snapshot};
use tracing_subscriber::{EnvFilter, fmt, prelude::*};

/// How often the trouble comes under each setting. A coincidence with a route needs about five.
const ROUNDS: u32 = 7;
/// The requests of one round, which are `GAP` apart whether or not the earlier ones have ended.
const REQUESTS: u32 = 160;
/// Leaves the CPU mostly idle, even in a debug build.
const GAP: Duration = Duration::from_millis(25);
const SMALL_POOL: u32 = 2;
/// Large enough that the requests which wait longest for a lock have all got a connection.
const LARGE_POOL: u32 = 16;

const QUERY: &str = "sqlx::query";
const ACQUIRE: &str = "sqlx::pool::acquire";

/// A server that listens only on a Unix socket in its own folder.
struct Postgres {
    server: Child,
    folder: TempDir,
}

impl Postgres {
    fn start() -> Self {
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().permissions(private).tempdir().unwrap();
        // PostgreSQL refuses to run as root.
        let nobody = (folder.path().metadata().unwrap().uid() == 0).then_some(65534);
        chown(&folder, nobody, nobody).unwrap();
        let command = |name: &str| {
            let mut command = Command::new(Self::program(name));
            command.env_clear().current_dir(&folder).args(["-D", "data"]);
            if let Some(id) = nobody {
                command.uid(id).gid(id);
            }
            command
        };

        let made =
            command("initdb").args(["-U", "shop", "-A", "trust", "--no-sync"]).output().unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));

        let mut server = command("postgres");
        server.args(["-F", "-h", "", "-c", "log_min_messages=fatal", "-k"]).arg(folder.path());
        // SAFETY: `prctl` is async-signal-safe. It stops the server even if the test is killed.
        unsafe {
            server.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGQUIT as libc::c_ulong);
                Ok(())
            });
        }
        Self { server: server.spawn().unwrap(), folder }
    }

    /// Debian keeps the server's programs off the `PATH`.
    fn program(name: &str) -> PathBuf {
        let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let programs = versions.map(|version| version.path().join("bin").join(name));
        programs.filter(|path| path.exists()).max().expect("no PostgreSQL: .ci/sqlx installs it")
    }

    async fn pool(&self, size: u32) -> PgPool {
        let options =
            PgConnectOptions::new_without_pgpass().socket(&self.folder).port(5432).username("shop");
        let options = options.database("postgres");
        let began = Instant::now();
        while let Err(error) = PgConnection::connect_with(&options).await {
            assert!(began.elapsed() < Duration::from_secs(60), "{error}");
            sleep(Duration::from_millis(50)).await;
        }
        let pool = PgPoolOptions::new().min_connections(size).max_connections(size);
        pool.acquire_time_level(log::LevelFilter::Trace).connect_with(options).await.unwrap()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // SAFETY: no memory is passed. The pid is still our child's, as nothing has waited for it.
        unsafe { libc::kill(self.server.id() as libc::pid_t, libc::SIGQUIT) };
        let _ = self.server.wait();
    }
}

#[instrument(skip_all)]
async fn show_item(State(pool): State<PgPool>, Path(id): Path<i32>) -> String {
    let query = sqlx::query_scalar("SELECT name FROM items WHERE id = $1").bind(id);
    query.fetch_one(&pool).await.unwrap()
}

/// Locks the table, and takes only one connection.
#[instrument(skip_all)]
async fn reindex(pool: PgPool) {
    let mut transaction = pool.begin().await.unwrap();
    sqlx::query("LOCK TABLE items").execute(&mut *transaction).await.unwrap();
    sqlx::query("SELECT pg_sleep(0.8)").execute(&mut *transaction).await.unwrap();
    transaction.commit().await.unwrap();
}

/// Takes every connection of the small pool, and locks nothing.
async fn hog(pool: &PgPool) {
    let slow = || sqlx::query("SELECT pg_sleep(0.8)").execute(pool);
    tokio::try_join!(slow(), slow()).unwrap();
}

#[instrument(skip_all)]
async fn backup(pool: PgPool) {
    hog(&pool).await;
}

#[instrument(skip_all)]
async fn export(State(pool): State<PgPool>) {
    hog(&pool).await;
}

async fn fetch(app: Router, uri: String) {
    let response = app.oneshot(Request::get(uri).body(Body::empty()).unwrap()).await.unwrap();
    assert!(response.status().is_success());
    axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
}

/// What was recorded under each setting.
struct Answers {
    by_default: Snapshot,
    with_events: Snapshot,
}

/// Serves under each setting, and checks what the change does to the calls and to the log.
/// Gives `None` in the parent, once the calling test has passed in a child process.
fn incident<F: Future<Output = ()> + Send + 'static>(
    pool_size: u32,
    trouble: impl Fn(Router, PgPool) -> F,
) -> Option<Answers> {
    if std::env::var_os("INCIDENT_CHILD").is_none() {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]).env_clear();
        let output = child.envs([("INCIDENT_CHILD", "1"), ("TRACING_LATENCY", "1")]).output();
        let output = output.unwrap();
        let said = [output.stdout, output.stderr].concat();
        let said = String::from_utf8_lossy(&said);
        println!("{said}");
        assert!(output.status.success() && said.contains(" 1 passed"));
        return None;
    }

    let log = NamedTempFile::new().unwrap();
    let lines = fmt::layer().without_time().with_writer(log.reopen().unwrap());
    tracing_subscriber::registry()
        .with(lines.with_filter(EnvFilter::new("info")))
        .with(tracing_latency::layer())
        .init();

    let postgres = Postgres::start();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let answers = runtime.worker_threads(2).enable_all().build().unwrap().block_on(async {
        let pool = postgres.pool(pool_size).await;
        let table =
            "CREATE TABLE items AS SELECT id, id::text AS name FROM generate_series(0, 9) id";
        sqlx::query(table).execute(&pool).await.unwrap();
        let app = Router::new()
            .route("/items/{id}", get(show_item))
            .route("/export", get(export))
            .layer(RequestLayer::with_route(MatchedPath::as_str))
            .with_state(pool.clone());

        let serve = async || {
            info!("serving");
            for _ in 0..ROUNDS {
                let mut tasks = JoinSet::new();
                for request in 0..REQUESTS {
                    if request == REQUESTS / 4 {
                        tasks.spawn(trouble(app.clone(), pool.clone()));
                    }
                    tasks.spawn(fetch(app.clone(), format!("/items/{}", request % 10)));
                    sleep(GAP).await;
                }
                tasks.join_all().await;
            }
            Recorder::global().snapshot()
        };
        let by_default = serve().await;
        Recorder::global().set(Change::new().events("warn,sqlx=trace")).unwrap();
        let with_events = serve().await.since(&by_default).unwrap();
        Answers { by_default, with_events }
    });
    for (title, snapshot) in
        [("by default", &answers.by_default), ("with events", &answers.with_events)]
    {
        println!("{title}:");
        for finding in snapshot.findings() {
            println!(
                "  {:?} {} {:?}: {}",
                finding.kind(),
                finding.span(),
                finding.subject(),
                finding.text()
            );
        }
    }

    let calls = |snapshot: &Snapshot, name| snapshot.get(name).map_or(0, |it| it.completed());
    for name in [QUERY, ACQUIRE] {
        assert_eq!(calls(&answers.by_default, name), 0, "{name}");
        assert!(calls(&answers.with_events, name) > u64::from(ROUNDS * REQUESTS), "{name}");
    }

    let logged = std::fs::read_to_string(&log).unwrap();
    // On a busy machine sqlx warns of a slow statement or a slow pool, whatever we are set to.
    let slow = |line: &str| line.starts_with(" WARN") && line.contains("exceeded");
    let logged = Vec::from_iter(logged.lines().filter(|line| !slow(line)));
    assert_eq!(logged, [" INFO incidents: serving"; 2]);
    Some(answers)
}

/// Whether a finding of this kind names the subject. A busy machine may add other findings.
fn names(snapshot: &Snapshot, kind: Kind, subject: &str) -> bool {
    snapshot.findings().iter().any(|it| it.kind() == kind && it.subject() == Some(subject))
}

#[test]
fn a_job_locks_a_table() {
    let Some(answers) = incident(LARGE_POOL, |_, pool| reindex(pool)) else { return };
    assert!(names(&answers.by_default, Kind::Overlap, "reindex"));
    assert!(names(&answers.by_default, Kind::Child, "show_item"));
    assert!(names(&answers.with_events, Kind::Overlap, "reindex"));
    assert!(names(&answers.with_events, Kind::Child, QUERY));
    assert!(!names(&answers.with_events, Kind::Child, ACQUIRE));
}

#[test]
fn a_job_hogs_the_pool() {
    let Some(answers) = incident(SMALL_POOL, |_, pool| backup(pool)) else { return };
    assert!(names(&answers.by_default, Kind::Overlap, "backup"));
    assert!(names(&answers.by_default, Kind::Child, "show_item"));
    assert!(names(&answers.with_events, Kind::Overlap, "backup"));
    assert!(names(&answers.with_events, Kind::Child, ACQUIRE));
    assert!(!names(&answers.with_events, Kind::Child, QUERY));
    assert!(names(&answers.with_events, Kind::Load, QUERY));
}

#[test]
fn a_route_hogs_the_pool() {
    let Some(answers) = incident(SMALL_POOL, |app, _| fetch(app, "/export".into())) else { return };
    assert!(names(&answers.by_default, Kind::Overlap, "export"));
    assert!(names(&answers.with_events, Kind::Overlap, "export"));
    assert!(names(&answers.with_events, Kind::Child, ACQUIRE));
}
