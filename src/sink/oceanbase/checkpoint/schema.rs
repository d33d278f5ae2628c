//! Makes the checkpoint table, or checks the one that is there.

use mysql_async::prelude::Queryable;
use mysql_async::{Error, Row};

use crate::fault::Fault;
use crate::sink::SinkPlan;
use crate::sink::oceanbase::connection::Connection;
use crate::sink::oceanbase::plan::Plan;
use crate::sink::oceanbase::table::text;
use crate::status::Probe;
use crate::wire::mysql::{TableName, fault};

/// The first two are the primary key.
const COLUMNS: [(&str, &str); 7] = [
    ("stream", "varbinary(32)"),
    ("page", "bigint"),
    ("version", "int"),
    ("floor", "bigint unsigned"),
    ("ledger", "mediumblob"),
    ("locks", "bigint"),
    ("used_at", "datetime"),
];
const NO_SUCH_TABLE: u16 = 1146;
/// A user who has no privilege on a table is not told whether it exists.
const NO_PRIVILEGE: u16 = 1142;
const OPERATION: &str = "keep a checkpoint in";

/// Fails if the table could not keep origins together with the rows.
pub async fn set_up(
    connection: &mut Connection,
    plan: &Plan,
    table: &TableName,
    probe: &Probe,
) -> Result<(), Fault> {
    let target = plan.address_of(table);
    let failed = |error: Error| fault(OPERATION, &target, &error);
    if let Some(cause) = without_transactions(connection.has_transactions) {
        return Err(Fault::new("insert into", plan.target(), cause));
    }
    let show = format!("SHOW COLUMNS FROM {table}");
    let listed: Vec<Row> = match connection.inner.query(&show).await {
        Err(Error::Server(refusal)) if [NO_SUCH_TABLE, NO_PRIVILEGE].contains(&refusal.code) => {
            let statement = create_statement(table);
            connection.inner.query_drop(&statement).await.map_err(|error| {
                let advice = |cause: &str| {
                    format!(
                        "{cause}; have its owner run {statement}, and grant SELECT, INSERT, UPDATE and DELETE on it"
                    )
                };
                fault("make the checkpoint table", &target, &error).map_cause(|cause| cause.map(advice))
            })?;
            let listed = connection.inner.query(&show).await.map_err(failed)?;
            probe.inform(&format!("made the checkpoint table {target}"));
            listed
        }
        listed => listed.map_err(failed)?,
    };
    if !is_our_shape(&listed) {
        let cause = format!(
            "its columns or keys are not those of a checkpoint table; name one that does not exist yet, or make it with {}",
            create_statement(table)
        );
        return Err(Fault::new(OPERATION, target, cause));
    }
    if let Some(cause) =
        without_transactions(connection.ask_for_transactions(plan, table).await.map_err(failed)?)
    {
        return Err(Fault::new(OPERATION, target, cause));
    }
    let columns = column_names();
    for needs_privileges in [
        format!("INSERT INTO {table} ({columns}) SELECT {columns} FROM {table} WHERE 1=0"),
        format!("UPDATE {table} SET `locks`=0 WHERE 1=0"),
        format!("DELETE FROM {table} WHERE 1=0"),
    ] {
        connection.inner.query_drop(needs_privileges).await.map_err(failed)?;
    }
    Ok(())
}

pub fn column_names() -> String {
    COLUMNS.map(|(name, _)| format!("`{name}`")).join(",")
}

fn create_statement(table: &TableName) -> String {
    let columns = COLUMNS.map(|(name, kind)| format!("{name} {kind} NOT NULL")).join(", ");
    format!("CREATE TABLE IF NOT EXISTS {table} ({columns}, PRIMARY KEY (stream, page)) ENGINE=InnoDB")
}

fn without_transactions(has_transactions: Option<bool>) -> Option<&'static str> {
    match has_transactions {
        Some(true) => None,
        Some(false) => {
            Some("its engine has no transactions, which `checkpointTable` needs; change it to InnoDB")
        }
        None => {
            Some("`checkpointTable` needs transactions, and the server does not tell whether a view has them")
        }
    }
}

fn is_our_shape(listed: &[Row]) -> bool {
    let is_ours = |(place, (row, (name, kind))): (usize, (&Row, (&str, &str)))| {
        // Some servers add a width to whole numbers.
        let declared = text(row, "Type").replace("int(11)", "int").replace("int(20)", "int");
        let key = text(row, "Key");
        let has_right_key = if place < 2 { key == "PRI" } else { key != "PRI" && key != "UNI" };
        text(row, "Field").eq_ignore_ascii_case(name) && declared == kind && has_right_key
    };
    listed.len() == COLUMNS.len() && listed.iter().zip(COLUMNS).enumerate().all(is_ours)
}
