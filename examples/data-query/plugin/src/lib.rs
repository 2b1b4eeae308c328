//! The model chooses among named parts, and never writes SQL. Each statement runs on SQLite and on PostgreSQL.

use host_sdk::{Error, Found, Result, sql, tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

host_sdk::plugin!(query);

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Metric {
    Revenue,
    Orders,
    Units,
    Refunds,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Grain {
    #[default]
    Total,
    Year,
    Quarter,
    Month,
    Day,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Dimension {
    Region,
    Product,
    Channel,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Filters {
    region: Option<String>,
    product: Option<String>,
    channel: Option<String>,
    /// The first day, as YYYY-MM-DD.
    #[schemars(regex(pattern = r"^\d{4}-\d\d-\d\d$"))]
    from: Option<String>,
    /// The last day.
    #[schemars(regex(pattern = r"^\d{4}-\d\d-\d\d$"))]
    to: Option<String>,
}

/// Adds up orders, and gives a table.
#[tool(read)]
fn query(
    #[schemars(length(min = 1))] metrics: Vec<Metric>,
    /// How finely to split time.
    #[serde(default)]
    grain: Grain,
    /// What else to split by.
    #[serde(default)]
    dimensions: Vec<Dimension>,
    #[serde(default)] filters: Filters,
) -> Result<Found<String>> {
    let groups: Vec<_> =
        grain.column().into_iter().chain(dimensions.into_iter().map(Dimension::column)).collect();
    let columns: Vec<_> =
        groups.iter().copied().chain(metrics.iter().map(|metric| metric.column())).collect();
    let selected: Vec<_> = columns.iter().map(|(_, expression)| *expression).collect();
    let (conditions, parameters) = filters.conditions()?;
    let refunds =
        if metrics.contains(&Metric::Refunds) { "LEFT JOIN refunds ON order_id = id" } else { "" };
    let grouping = match selected[..groups.len()].join(", ") {
        none if none.is_empty() => "HAVING count(*) > 0".to_owned(),
        groups => format!("GROUP BY {groups} ORDER BY {groups}"),
    };
    let statement = format!(
        "SELECT {} FROM orders {refunds} WHERE true{conditions} {grouping}",
        selected.join(", ")
    );
    let found = sql::query("shop", &statement, &parameters)?;
    if found.rows.is_empty() {
        return Ok(Found::Nothing("no order fits these filters".to_owned()));
    }
    let cell = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let mut lines = vec![columns.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" | ")];
    lines.extend(found.rows.iter().map(|row| row.iter().map(cell).collect::<Vec<_>>().join(" | ")));
    lines.extend(
        found
            .truncated
            .then(|| "There are more rows. Ask for fewer days, or split less.".to_owned()),
    );
    Ok(Found::Match(lines.join("\n")))
}

/// Its heading and its expression.
type Column = (&'static str, &'static str);

impl Metric {
    fn column(self) -> Column {
        match self {
            Self::Revenue => ("revenue", "sum(units * price)"),
            Self::Orders => ("orders", "count(*)"),
            Self::Units => ("units", "sum(units)"),
            Self::Refunds => ("refunds", "coalesce(sum(amount), 0)"),
        }
    }
}

impl Grain {
    fn column(self) -> Option<Column> {
        Some(match self {
            Self::Total => return None,
            Self::Year => ("year", "substr(day, 1, 4)"),
            Self::Quarter => (
                "quarter",
                "substr(day, 1, 5) || 'Q' || ((CAST(substr(day, 6, 2) AS INTEGER) + 2) / 3)",
            ),
            Self::Month => ("month", "substr(day, 1, 7)"),
            Self::Day => ("day", "day"),
        })
    }
}

impl Dimension {
    fn column(self) -> Column {
        match self {
            Self::Region => ("region", "region"),
            Self::Product => ("product", "product"),
            Self::Channel => ("channel", "channel"),
        }
    }
}

impl Filters {
    /// What a user wrote travels only as a parameter.
    fn conditions(self) -> Result<(String, Vec<Value>)> {
        if let Some((from, to)) =
            self.from.as_ref().zip(self.to.as_ref()).filter(|(from, to)| from > to)
        {
            return Err(Error::invalid_input(format_args!(
                "the period begins on {from}, after it ends on {to}"
            )));
        }
        let tests = [
            ("region =", self.region),
            ("product =", self.product),
            ("channel =", self.channel),
            ("day >=", self.from),
            ("day <=", self.to),
        ];
        let given =
            tests.into_iter().filter_map(|(test, value)| Some((test, value?.to_lowercase())));
        Ok((1..)
            .zip(given)
            .map(|(number, (test, value))| (format!(" AND {test} ${number}"), Value::from(value)))
            .unzip())
    }
}
