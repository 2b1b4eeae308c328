//! Files for shells, `man` and editors, from the same definitions that the program reads by.

use std::path::Path;
use std::{fs, io};

use clap::{CommandFactory, ValueEnum};
use clap_complete::Shell;
use host_core::{Fault, HOST};
use host_harness::Error;
use schemars::schema_for;
use serde_json::json;

use crate::arguments::{Arguments, Generated, Global};
use crate::exit::Exit;

pub(super) fn generate(global: &Global, what: Generated, folder: &Path) -> Result<Exit, Error> {
    write(what, folder).map_err(|error| {
        Fault::new(format!("cannot write in {}: {error}", folder.display()), "name another folder")
    })?;
    Ok(global
        .report(&json!({"folder": folder}), format_args!("Wrote them in {}.", folder.display())))
}

fn write(what: Generated, folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut command = Arguments::command().name(HOST.to_string());
    match what {
        Generated::Completions => Shell::value_variants().iter().try_for_each(|shell| {
            clap_complete::generate_to(*shell, &mut command, HOST.to_string(), folder).map(drop)
        }),
        Generated::Man => clap_mangen::generate_to(command, folder),
        Generated::Schemas => {
            let schemas = [
                ("host", schema_for!(host_harness::Settings)),
                ("plugin", schema_for!(host_catalog::Manifest)),
                ("plugin-tests", host_author::cases_schema()),
                ("graph", host_graph::file_schema()),
                ("cases", host_evals::Suite::file_schema()),
            ];
            schemas.into_iter().try_for_each(|(name, schema)| {
                fs::write(
                    folder.join(format!("{name}.schema.json")),
                    format!("{:#}\n", schema.as_value()),
                )
            })
        }
    }
}
