//! Running a host for many people: `serve`, `token`, `brake`, `backup` and `store`.

use std::net::SocketAddr;
use std::path::Path;

use host_core::{Fault, HOST, disk};
use host_harness::{Braked, Error, Harness};
use host_server::Listener;
use host_service::{Service, Tokens, log};
use serde_json::json;

use crate::arguments::Global;
use crate::arguments::operating::{Brake, Role, Token};
use crate::exit::Exit;
use crate::signals::Interrupt;
use crate::views::records;

pub(super) async fn serve(harness: &Harness, listen: Option<SocketAddr>) -> Result<Exit, Error> {
    let (config, interrupt) = (harness.config(), Interrupt::listen());
    let address = listen.unwrap_or(config.settings.serve.listen);
    let listener = Listener::bind(address, config)?;
    let service = Service::start(harness).await?;
    if Tokens(harness.store().await?.clone()).list().await?.is_empty() {
        log(
            "warning",
            "there is no token yet",
            json!({"fix": format!("{HOST} token create NAME --role admin")}),
        );
    }
    if !address.ip().is_loopback() && config.settings.serve.tls.is_none() {
        log(
            "warning",
            "tokens cross the network in the clear",
            json!({"fix": "set `tls` under [serve], or put a proxy with TLS in front"}),
        );
    }
    log("info", "listening", json!({"url": listener.url}));
    listener.serve(service, interrupt.token.clone()).await;
    Ok(Exit::Done)
}

pub(super) async fn token(
    harness: &Harness,
    global: &Global,
    command: Token,
) -> Result<Exit, Error> {
    let tokens = Tokens(harness.store().await?.clone());
    Ok(match command {
        Token::Create { name, role, groups, proxy } => {
            let role = match role {
                Role::User => host_service::Role::User,
                Role::Approver => host_service::Role::Approver,
                Role::Admin => host_service::Role::Admin,
            };
            let secret = tokens
                .create(
                    host_service::Token {
                        name,
                        role,
                        groups,
                        proxy,
                        created: jiff::Timestamp::now(),
                    },
                    harness.user(),
                )
                .await?;
            global.report(&json!({"token": secret}), &secret)
        }
        Token::List => {
            tokens.list().await.map(|all| global.report(&all, records::tokens_of_serve(&all)))?
        }
        Token::Revoke { name } => {
            tokens.revoke(&name, harness.user()).await?;
            global.report(&json!({"revoked": name}), format_args!("The token `{name}` is revoked."))
        }
    })
}

pub(super) async fn brake(
    harness: &Harness,
    global: &Global,
    command: Brake,
) -> Result<Exit, Error> {
    match command {
        Brake::On { target, message } => drop(
            harness.brake(Braked::of(target.tool, target.agent)?, message, harness.user()).await?,
        ),
        Brake::Off(target) => {
            harness
                .brakes()
                .await?
                .release(&Braked::of(target.tool, target.agent)?, harness.user())
                .await?
        }
        Brake::List => {}
    }
    let brakes = harness.brakes().await?.list();
    let lines: Vec<_> = brakes.iter().map(records::brake).collect();
    Ok(global.report(
        &brakes,
        if lines.is_empty() { "No brake is on.".to_owned() } else { lines.join("\n") },
    ))
}

pub(super) async fn backup(harness: &Harness, global: &Global, file: &Path) -> Result<Exit, Error> {
    let file = disk::absolute(file)?;
    if file.exists() {
        return Err(Fault::new(format!("{} exists", file.display()), "name a new file").into());
    }
    harness.store().await?.back_up(&file).await?;
    Ok(global.report(
        &json!({"file": file}),
        format_args!(
            "Wrote {}. To restore it, put it in an empty state directory as host.db.",
            file.display()
        ),
    ))
}

/// An index is made anew from its folder, since the two databases keep words differently.
pub(super) async fn move_store(harness: &Harness, global: &Global) -> Result<Exit, Error> {
    let moved = harness.move_store().await?;
    let rows =
        host_core::text::list(moved.iter().map(|(table, rows)| format!("{rows} of {table}")));
    global.report(
        &moved,
        format_args!("Moved these rows: {rows}. The SQLite store is left as it was."),
    );
    for name in harness.config().settings.indexes.keys() {
        let files = harness.library(name).await?.refresh().await?.files;
        crate::terminal::say(format_args!(
            "Indexed {} of {name}.",
            host_core::text::count(files, "file")
        ));
    }
    Ok(Exit::Done)
}
